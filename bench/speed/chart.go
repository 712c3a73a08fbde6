package speed

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/hlb/hlb/bench/rig"
)

// The chart is two columns of panels, each with a bar for every proxy.
const (
	margin      = 20
	panelWidth  = 420
	titleHeight = 44
	barPitch    = 20
	labelWidth  = 84
	longestBar  = 260
	footer      = 24
)

const chartStyle = `<style>
text { font: 12px system-ui, sans-serif; fill: #57606a }
.title, .own text { font-weight: 600; fill: #1f2328 }
.title { font-size: 14px }
rect { fill: #afb8c1 } .own rect { fill: #0969da } .paper { fill: #fff }
@media (prefers-color-scheme: dark) {
  text { fill: #9198a1 } .title, .own text { fill: #f0f6fc }
  rect { fill: #484f58 } .own rect { fill: #4493f8 } .paper { fill: #0d1117 }
}
</style>
`

// chart draws the headline rows as SVG, or all the rows of a run without any.
func (r report) chart() string {
	shown := slices.DeleteFunc(slices.Clone(r.results), func(res result) bool { return !res.headline() })
	if len(shown) == 0 {
		shown = r.results
	}
	panelHeight := titleHeight + barPitch*len(r.programs) + margin
	width, height := 2*(margin+panelWidth), margin+(len(shown)+1)/2*panelHeight+footer

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", width, height)
	svg.WriteString("<title>hlb beside other proxies</title>\n" + chartStyle + `<rect class="paper" width="100%" height="100%" rx="6"/>` + "\n")
	for i, res := range shown {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n%s</g>\n", margin+i%2*panelWidth, margin+i/2*panelHeight, panel(res))
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text>`+"\n</svg>\n", margin, height-footer/2-4, html.EscapeString(r.conditions))
	return svg.String()
}

func panel(res result) string {
	m := res.metrics()[0]
	caption := m.String() + "; less is better"
	if m.moreIsBetter {
		caption = m.String() + "; more is better"
	}
	var largest float64
	for _, c := range res.cells {
		v, _ := c.value(m)
		largest = max(largest, v)
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<text class="title" y="14">%s</text><text y="32">%s</text>`+"\n", html.EscapeString(res.title), caption)
	for i, c := range res.cells {
		var length float64
		if v, _ := c.value(m); v > 0 {
			length = longestBar * v / largest
		}
		class := "peer"
		if c.program.Kind == rig.HLB {
			class = "own"
		}
		fmt.Fprintf(&svg, `<g class="%s" transform="translate(0 %d)"><text y="11">%s</text>`, class, titleHeight+i*barPitch, c.program.Name)
		fmt.Fprintf(&svg, `<rect x="%d" width="%.1f" height="14" rx="2"/><text x="%.1f" y="11">%s</text></g>`+"\n",
			labelWidth, length, labelWidth+length+6, html.EscapeString(c.text(m)))
	}
	return svg.String()
}
