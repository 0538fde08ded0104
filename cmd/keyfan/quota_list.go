package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/internal/quotas/admin"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/journal"
)

type listedOverride struct {
	*journal.Override
	State string `json:"state"`
}

func newQuotaListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the overrides, or their history",
		Example: "  keyfan quota list\n  keyfan quota list --history",
	}
	history := cmd.Flags().Bool("history", false, "add the overrides that have ended, and every event of the journal")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withQuotaAdmin(cmd, readsJournal, func(a *admin.Admin, _ []string) error {
		id, err := a.ClusterID(cmd.Context())
		if err != nil {
			return err
		}
		state, err := a.Journal(cmd.Context())
		if err != nil {
			return err
		}
		list := struct {
			ClusterID string           `json:"cluster_id"`
			Overrides []listedOverride `json:"overrides"`
			Events    []journal.Event  `json:"events,omitempty"`
		}{ClusterID: id, Overrides: []listedOverride{}}
		for _, o := range state.Overrides {
			if o.Open() || *history {
				list.Overrides = append(list.Overrides, listedOverride{o, o.State(time.Now())})
			}
		}
		if *history {
			list.Events = state.Events
		}
		if *asJSON {
			return printJSON(cmd, list)
		}
		return errors.Join(
			printQuotaLine(cmd, "Cluster %s. Open overrides: %d.", id, len(state.Open)),
			printQuotaOverrides(cmd, list.Overrides), printQuotaEvents(cmd, list.Events),
		)
	})
}

func printQuotaOverrides(cmd *cobra.Command, overrides []listedOverride) error {
	var rows [][]string
	for _, o := range overrides {
		effect := "quarantine"
		if !o.Quarantine {
			var values []string
			for _, c := range o.Changes {
				values = append(values, fmt.Sprintf("%s %s (was %s)", c.Key, amount.Format(c.Key, c.Value), amount.Format(c.Key, c.Previous)))
			}
			effect = strings.Join(values, ", ")
		}
		rows = append(rows, []string{fmt.Sprint(o.ID), o.State, o.Target.String(), effect, quotaTime(o.Expires), o.Requester, clipped(o.Reason)})
	}
	return printQuotaTable(cmd, "ID\tSTATE\tENTRY\tEFFECT\tEXPIRES\tREQUESTER\tREASON", rows)
}

func printQuotaEvents(cmd *cobra.Command, events []journal.Event) error {
	if len(events) == 0 {
		return nil
	}
	var rows [][]string
	for _, e := range events {
		about := e.Target.String()
		if e.Override != 0 {
			about = fmt.Sprint("override ", e.Override)
		} else if e.Kind == journal.Baselined {
			about = fmt.Sprint("entries changed: ", len(e.Changes))
		}
		rows = append(rows, []string{fmt.Sprint(e.Number), quotaTime(e.Time), string(e.Kind), about, e.Requester, clipped(e.Reason)})
	}
	return errors.Join(printQuotaLine(cmd, ""), printQuotaTable(cmd, "EVENT\tTIME\tKIND\tABOUT\tREQUESTER\tREASON", rows))
}
