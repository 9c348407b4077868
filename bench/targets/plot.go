package targets

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/load"
)

// The plot's measures, in pixels.
const (
	plotWidth            = 720
	barsLeft, barsWidth  = 310, 360
	barsTop, barsBottom  = 56, 30
	rowHeight, barHeight = 28, 16
)

type bar struct {
	comparison
	ratio summary.Spread
	// foreign is set for what is not Hookwheel.
	foreign bool
}

// bars are the comparisons of delivered rates.
func (r *Report) bars() (bars []bar) {
	for _, c := range allComparisons() {
		if ratio, measured := c.over(r.Trials); measured && c.figure == nil {
			foreign := slices.ContainsFunc(r.scenarios, func(s scenario) bool { return s.name == c.scenario && s.subject != load.Hookwheel })
			bars = append(bars, bar{c, ratio, foreign})
		}
	}
	return bars
}

func (r *Report) svg() string {
	const gridStep = 0.5
	bars, widest := r.bars(), 1.0
	for _, bar := range bars {
		widest = max(widest, math.Ceil(bar.ratio.Max/gridStep)*gridStep)
	}
	x := func(ratio float64) float64 { return barsLeft + barsWidth*ratio/widest }
	bottom := barsTop + rowHeight*len(bars)
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`+"\n", plotWidth, bottom+barsBottom)
	b.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	b.WriteString(`<text x="16" y="22" font-size="14">Deliveries a second, as ratios within a round</text>` + "\n")
	b.WriteString(`<text x="16" y="40" fill="#555">Bars are medians, thin lines the range of the rounds, and red marks the targets.</text>` + "\n")
	for ratio := 0.0; ratio <= widest; ratio += gridStep {
		fmt.Fprintf(&b, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1f" y="%d" text-anchor="middle">%g</text>`+"\n", x(ratio), barsTop, bottom, x(ratio), bottom+18, ratio)
	}
	for i, bar := range bars {
		bar.draw(&b, barsTop+rowHeight*i+rowHeight/2, x)
	}
	return b.String() + "</svg>\n"
}

func (b bar) draw(svg *strings.Builder, y int, x func(ratio float64) float64) {
	color := "#79b8ff"
	if b.foreign {
		color = "#bbb"
	}
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y+4, b.title)
	fmt.Fprintf(svg, `<path d="M%d %dH%.1f" stroke="%s" stroke-width="%d"/>`, barsLeft, y, x(b.ratio.Median), color, barHeight)
	fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="black"/>`, x(b.ratio.Min), y, x(b.ratio.Max))
	if b.target.Least != nil {
		fmt.Fprintf(svg, `<path d="M%.1f %dv%d" stroke="#cf222e" stroke-width="2"/>`, x(*b.target.Least), y-rowHeight/2+3, rowHeight-6)
	}
	fmt.Fprintf(svg, `<text x="%d" y="%d">%.2f</text>`+"\n", barsLeft+barsWidth+10, y+4, b.ratio.Median)
}
