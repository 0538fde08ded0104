package main

import "fmt"

// panel is the cost of skipping with one codec, by program.
type panel struct {
	codec   string
	medians map[string]sample
}

// The chart has a background of its own, so it can be read on a page whose theme
// is not the system's.
const chartStyle = `text{font:13px system-ui,sans-serif;fill:#1f2328}.head{font-weight:600}.note{fill:#59636e}` +
	`.page{fill:#fff}.bar{fill:#afb8c1}.own{fill:#0969da}` +
	`@media(prefers-color-scheme:dark){text{fill:#e6edf3}.note{fill:#9198a1}.page{fill:#0d1117}.bar{fill:#59636e}.own{fill:#4493f8}}`

// chart draws the panels two abreast, as bars on one scale.
func chart(panels []panel) []byte {
	const (
		margin, top             = 16, 62
		panelWidth, panelHeight = 370, 142
		labelWidth, longestBar  = 116, 200
		step                    = 21
		title                   = "CPU to skip one record, in nanoseconds (less is better)"
	)
	programs := []string{floor, keyfan, franz, rdkafka, reader}
	most := 0.0
	for _, p := range panels {
		for _, name := range programs {
			most = max(most, p.medians[name].cpu)
		}
	}
	width, height := 2*panelWidth+margin, top+(len(panels)+1)/2*panelHeight
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
<style>%s</style>
<rect class="page" width="100%%" height="100%%" rx="6"/>
<text class="head" x="%d" y="26" style="font-size:15px">%[3]s</text>
<text class="note" x="%[5]d" y="45">200-byte JSON records, 0.1%% matching. The floor only fetches, checks CRCs and decompresses.</text>
`, width, height, title, chartStyle, margin)
	for i, p := range panels {
		x, y := margin+i%2*panelWidth, top+i/2*panelHeight+14
		svg = fmt.Appendf(svg, `<text class="head" x="%d" y="%d">%s</text>`+"\n", x, y, p.codec)
		for _, name := range programs {
			m, ok := p.medians[name]
			if !ok {
				continue
			}
			y += step
			bar, text, length := "bar", "note", longestBar*m.cpu/most
			if name == keyfan {
				bar, text = "own", "head"
			}
			svg = fmt.Appendf(svg, `<text class="%s" x="%d" y="%d">%s</text><rect class="%s" x="%d" y="%d" width="%.1f" height="14" rx="2"/>`+
				`<text class="%[1]s" x="%.1[9]f" y="%[3]d">%.0[10]f</text>`+"\n",
				text, x, y, name, bar, x+labelWidth, y-12, length, float64(x+labelWidth+6)+length, m.cpu)
		}
	}
	return append(svg, "</svg>\n"...)
}
