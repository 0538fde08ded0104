package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/filter/pattern"
	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/wire"
)

func newDLQCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Read and retry a group's dead letters",
		Example: `  keyfan dlq list --config keyfan.yaml
  keyfan dlq redrive --config keyfan.yaml --key kubernetes.cleanup-nodes`,
	}
	cmd.AddCommand(newDLQListCommand(), newDLQRedriveCommand())
	return cmd
}

// letterFlags adds the flags that select dead letters to cmd and q. The
// function that it returns connects; close the client afterwards.
func letterFlags(cmd *cobra.Command, q *deadletter.Query) func() (*wire.Client, *deadletter.Writer, error) {
	var patterns []pattern.Pattern
	cmd.Flags().Func("key", "only the keys that match this `pattern`; may be repeated", func(s string) error {
		p, err := pattern.Parse(strings.TrimSpace(s))
		patterns = append(patterns, p)
		q.Key = func(key []byte) bool {
			return slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Match(key) })
		}
		return err
	})
	momentFlag(cmd, &q.Since, "since", "only tasks that died at or after this")
	momentFlag(cmd, &q.Before, "before", "only tasks that died before this")
	load := groupFlags(cmd)
	return func() (*wire.Client, *deadletter.Writer, error) {
		cfg, kafka, err := load()
		switch {
		case err != nil:
			return nil, nil, err
		case cfg.DeadLetterTopic == "":
			return nil, nil, usagef("give --dead-letter-topic, or the sidecar's --config")
		case !q.Before.IsZero() && !q.Since.Before(q.Before):
			return nil, nil, usagef("--since is not earlier than --before, so nothing lies between them")
		}
		client, err := wire.New(kafka)
		return client, deadletter.NewWriter(client, cfg.DeadLetterTopic, cfg.Group), err
	}
}

func newDLQRedriveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redrive {--key PATTERN | --since TIME | --before TIME | --all}",
		Short: "Hand dead letters back to the group",
		Long: `Hand dead letters back to this group alone, with fresh attempts. Nothing is
written to the shared topic. A dead letter is redriven once, so it is safe to
run this again, also after it was interrupted.`,
		Example: `  keyfan dlq redrive --config keyfan.yaml --key 'tenant-42.*' --since 2h --dry-run
  keyfan dlq redrive --topic kubernetes --group tasks --dead-letter-topic tasks.dead --all`,
		Args: cobra.NoArgs,
	}
	all := cmd.Flags().Bool("all", false, "every dead letter of the group")
	dryRun := cmd.Flags().Bool("dry-run", false, "count, and change nothing")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	var q deadletter.Query
	connect := letterFlags(cmd, &q)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if narrowed := q.Key != nil || !q.Since.IsZero() || !q.Before.IsZero(); narrowed == *all {
			return usagef("select dead letters with --key, --since and --before, or else give --all")
		}
		client, letters, err := connect()
		if err != nil {
			return err
		}
		defer client.Close()
		tally, err := letters.Redrive(cmd.Context(), q, *dryRun)
		if err != nil && tally.Redriven > 0 && !*dryRun {
			return errors.Join(err, fmt.Errorf("stopped after redriving %d: run the command again for the rest", tally.Redriven))
		} else if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, tally)
		}
		line := "redrove "
		if *dryRun {
			line = "would redrive "
		}
		line += english.Plural(int(tally.Redriven), "dead letter", "")
		if tally.Already > 0 {
			line += fmt.Sprintf("; %d had been redriven before", tally.Already)
		}
		if tally.Gone > 0 {
			line += fmt.Sprintf("; %d cannot be: they point to source records that Kafka has deleted", tally.Gone)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), line)
		return err
	}
	return cmd
}
