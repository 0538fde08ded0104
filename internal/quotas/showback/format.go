package showback

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/text"
)

// metered are the keys whose use the brokers measure as a rate.
var metered = []quota.Key{quota.ProducerByteRate, quota.ConsumerByteRate, quota.RequestPercentage}

// Table is the report for people.
func (r Report) Table() (header []string, rows [][]string) {
	bytes := func(n float64) string { return humanize.SIWithDigits(math.Round(n), 1, "B") }
	seconds := func(s float64) string { return (time.Duration(math.Round(s*10)) * time.Second / 10).String() }
	for _, t := range r.Tenants {
		var shares []string
		for _, key := range metered {
			share := "-"
			if v, ok := t.QuotaShare[key]; ok {
				share = fmt.Sprintf("%.0f%%", 100*v)
			}
			shares = append(shares, share)
		}
		rows = append(rows, []string{
			t.Tenant, cmp.Or(t.CostCentre, "-"), bytes(t.BytesIn), bytes(t.BytesOut), seconds(t.RequestSeconds), seconds(t.ThrottledSeconds),
			strings.Join(shares, " / "), bytes(t.SidecarBytes), seconds(t.SidecarThrottleSeconds + t.SidecarPacedSeconds),
		})
	}
	return []string{"TENANT", "COST CENTRE", "IN", "OUT", "REQUEST TIME", "THROTTLED", "QUOTA IN/OUT/TIME", "KEYFAN READ", "KEYFAN WAITED"}, rows
}

// WriteCSV writes the report for spreadsheets, in bytes, seconds and fractions.
func (r Report) WriteCSV(w io.Writer) error {
	rows := [][]string{{
		"from", "to", "tenant", "cost_centre", "users", "bytes_in", "bytes_out", "request_seconds", "throttled_seconds",
		"keyfan_fetch_bytes", "keyfan_throttle_seconds", "keyfan_paced_seconds",
	}}
	for _, key := range metered {
		rows[0] = append(rows[0], string(key)+"_share")
	}
	number := func(v float64, decimals int) string { return strconv.FormatFloat(v, 'f', decimals, 64) }
	for _, t := range r.Tenants {
		row := []string{
			r.From.Format(time.RFC3339), r.To.Format(time.RFC3339), cell(t.Tenant), cell(t.CostCentre), cell(strings.Join(t.Users, " | ")),
			number(t.BytesIn, 0), number(t.BytesOut, 0), number(t.RequestSeconds, 3), number(t.ThrottledSeconds, 0),
			number(t.SidecarBytes, 0), number(t.SidecarThrottleSeconds, 3), number(t.SidecarPacedSeconds, 3),
		}
		for _, key := range metered {
			share := ""
			if v, ok := t.QuotaShare[key]; ok {
				share = number(v, 4)
			}
			row = append(row, share)
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// cell keeps a name from running as a spreadsheet's formula.
func cell(s string) string {
	if s = text.Safe(s); strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		return "'" + s
	}
	return s
}
