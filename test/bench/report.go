package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// noTarget is the limit of a figure that is only reported.
var noTarget = math.Inf(1)

// report is the rows of the Markdown tables, and the figures of the chart.
type report struct {
	targets, changes, runs []string
	skipping               []panel
}

// measured records a program's runs, and returns their medians.
func (r *report) measured(work, program string, samples []sample) sample {
	column := func(of func(sample) float64) (values []float64) {
		for _, s := range samples {
			values = append(values, of(s))
		}
		return values
	}
	cpu := column(func(s sample) float64 { return s.cpu })
	m := sample{
		cpu:  quantile(cpu, 0.5),
		wall: quantile(column(func(s sample) float64 { return s.wall }), 0.5),
		peak: quantile(column(func(s sample) float64 { return s.peak }), 0.5),
		p50:  quantile(column(func(s sample) float64 { return s.p50 }), 0.5),
		p99:  quantile(column(func(s sample) float64 { return s.p99 }), 0.5),
	}
	r.runs = append(r.runs, fmt.Sprintf("| %s | %s | %.0f | %.0f to %.0f | %.2f | %.0f |",
		work, program, m.cpu, slices.Min(cpu), slices.Max(cpu), m.wall, m.peak))
	return m
}

// cpu judges one program's CPU time as a multiple of another's.
func (r *report) cpu(work string, m map[string]sample, own, other string, most float64) {
	r.atMost(work, fmt.Sprintf("%.0f ns against %.0f (%s)", m[own].cpu, m[other].cpu, other), m[own].cpu/m[other].cpu, most, "×")
}

func (r *report) atMost(work, detail string, value, limit float64, unit string) {
	r.judge(work, detail, value, "≤", limit, unit, value <= limit)
}

func (r *report) atLeast(work, detail string, value, limit float64, unit string) {
	r.judge(work, detail, value, "≥", limit, unit, value >= limit)
}

func (r *report) judge(work, detail string, value float64, relation string, limit float64, unit string, met bool) {
	target, verdict := fmt.Sprintf("%s %g%s", relation, limit, unit), "**missed**"
	switch {
	case limit == noTarget:
		target, verdict = "none", ""
	case met:
		verdict = "met"
	}
	r.targets = append(r.targets, fmt.Sprintf("| %s | %s | %.3g%s | %s | %s |", work, detail, value, unit, target, verdict))
}

// mostChange is how many times the earlier binary's figure today's may be.
const mostChange = 1.1

// changed sets a program's figures beside those of the earlier binary.
func (r *report) changed(work, program string, now, before sample) {
	r.ratio(work, program, "CPU, ns a record", now.cpu, before.cpu)
	r.ratio(work, program, "peak, MiB", now.peak, before.peak)
}

// ratio adds one figure of both binaries, unless it was not measured.
func (r *report) ratio(work, program, figure string, now, before float64) {
	if before == 0 {
		return
	}
	verdict := ""
	if now/before > mostChange {
		verdict = "**worse**"
	}
	r.changes = append(r.changes, fmt.Sprintf("| %s | %s | %s | %.0f | %.0f | %.2f× | %s |", work, program, figure, now, before, now/before, verdict))
}

func (r *report) print(w io.Writer) {
	fmt.Fprintf(w, "| Work | Measured | Result | Target | |\n|---|---|--:|--:|---|\n%s\n\n", strings.Join(r.targets, "\n"))
	if len(r.changes) > 0 {
		fmt.Fprintf(w, "| Work | Program | Figure | Now | Before | Ratio | |\n|---|---|---|--:|--:|--:|---|\n%s\n\n", strings.Join(r.changes, "\n"))
	}
	fmt.Fprintf(w, "| Work | Program | CPU, ns a record | Range | Wall, s | Peak, MiB |\n|---|---|--:|--:|--:|--:|\n%s\n", strings.Join(r.runs, "\n"))
}
