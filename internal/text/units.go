package text

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

var (
	durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(\pL+) ?`)
	plainNumber  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$`)
)

// tidy lowers the case of s and reduces its white space to single inner spaces.
func tidy(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }

// number reads a finite decimal number that is not negative.
func number(s string) (float64, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return f, err == nil && plainNumber.MatchString(s)
}

// ParseDuration reads a length of time that is not negative: "90s", "1h30m",
// "2 days", or a bare number of seconds.
func ParseDuration(s string) (time.Duration, error) {
	rest := tidy(s)
	total, bare := number(rest)
	total *= float64(time.Second)
	if !bare {
		for total = 0; ; {
			part := durationPart.FindStringSubmatch(rest)
			if part == nil || durationUnits[part[2]] == 0 {
				return 0, fmt.Errorf("%q is not a duration: write it like 500ms, 30s, 5m, 1h30m or 2d", s)
			}
			n, _ := strconv.ParseFloat(part[1], 64) // too large gives infinity, which is refused below
			total += n * float64(durationUnits[part[2]])
			if rest = rest[len(part[0]):]; rest == "" {
				break
			}
		}
	}
	if total >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is too long: the limit is 292 years", s)
	}
	return time.Duration(math.Round(total)), nil
}

// ParseRate reads "500/s", "30/m", "1/10s" or a bare number, and returns how
// many that is a second.
func ParseRate(s string) (float64, error) {
	count, per, found := strings.Cut(strings.Replace(tidy(s), " per ", "/", 1), "/")
	n, ok := number(strings.TrimSpace(count))
	period := time.Second
	if per = strings.TrimSpace(per); found {
		if period = durationUnits[per]; period == 0 {
			period, _ = ParseDuration(per) // 0 is refused below
		}
	}
	rate := n / period.Seconds()
	if !ok || period == 0 || math.IsInf(rate, 0) {
		return 0, fmt.Errorf("%q is not a rate: write it like 500/s, 30/m or 1/10s", s)
	}
	return rate, nil
}

// ParseBytes reads a size: "64MiB", "64Mi", "5 MB" or a bare number of bytes.
func ParseBytes(s string) (int64, error) {
	clean := tidy(s)
	if strings.Contains(clean, ",") {
		return 0, fmt.Errorf("%q has a comma, which may mean thousands or decimals: write it like 1500kB or 1.5MB", s)
	}
	if f, ok := number(clean); ok && f == math.Trunc(f) {
		clean = strconv.FormatFloat(f, 'f', 0, 64) // Helm writes large numbers with an exponent
	}
	n, err := humanize.ParseBytes(clean)
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size: write it like 64MiB, 5MB or 1048576", s)
	}
	return int64(n), nil
}
