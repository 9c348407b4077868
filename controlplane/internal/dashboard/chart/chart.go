// Package chart lays out series over time as SVG paths. A chart is one unit wide
// for each point and 100 high, and the page stretches it, so its labels are HTML.
package chart

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const height = 100

// Series is one quantity. A value that is NaN was not measured.
type Series struct {
	Name string
	// Tone is the name of its colour.
	Tone   string
	Values []float64
}

// Scale says how to write values.
type Scale struct {
	Exact, Axis func(float64) string
}

// Shape is a series as it is drawn.
type Shape struct {
	Name, Tone string
	// Bars, or else Line and Area, are SVG path data.
	Bars, Line, Area string
}

// Chart is all that a template needs.
type Chart struct {
	Width  int
	Shapes []Shape
	// Levels label the top, middle and bottom; Times the left, middle and right.
	Levels, Times []string
	// Tips has the time and the values of each point, one to a line.
	Tips []string
	// Blank means that there is nothing to draw.
	Blank bool
}

// Bars stacks the series, the first at the bottom.
func Bars(times []time.Time, scale Scale, series ...Series) Chart {
	totals := make([]float64, len(times))
	for _, s := range series {
		for i, value := range s.Values {
			totals[i] += value
		}
	}
	c, top := frame(times, scale, series, highest(totals))
	base := make([]float64, len(times))
	for _, s := range series {
		var path strings.Builder
		for i, value := range s.Values {
			if value > 0 {
				const thinnest = 1.5 // One failure among a million successes still shows.
				size := max(value/top*height, thinnest)
				fmt.Fprintf(&path, "M%d.15 %.1fh.7v%.1fh-.7z", i, height-base[i], -size)
				base[i] += size
			}
		}
		c.Shapes = append(c.Shapes, Shape{Name: s.Name, Tone: s.Tone, Bars: path.String()})
	}
	return c
}

// Lines draws each series over the one before, with gaps where nothing was measured.
func Lines(times []time.Time, scale Scale, series ...Series) Chart {
	var peak float64
	for _, s := range series {
		peak = max(peak, highest(s.Values))
	}
	c, top := frame(times, scale, series, peak)
	for _, s := range series {
		var line, area strings.Builder
		for start := 0; start < len(s.Values); start++ {
			var points strings.Builder
			end := start
			for ; end < len(s.Values) && !math.IsNaN(s.Values[end]); end++ {
				fmt.Fprintf(&points, " %d.5,%.1f", end, height-s.Values[end]/top*height)
			}
			if end > start {
				fmt.Fprintf(&line, "M%sm-.3 0h.6", &points) // The closing dash shows a lone point.
				fmt.Fprintf(&area, "M%d.5,%d%sV%dz", start, height, &points, height)
			}
			start = end
		}
		c.Shapes = append(c.Shapes, Shape{Name: s.Name, Tone: s.Tone, Line: line.String(), Area: area.String()})
	}
	return c
}

func frame(times []time.Time, scale Scale, series []Series, peak float64) (c Chart, top float64) {
	top = roundUp(peak)
	c = Chart{Width: max(len(times), 1), Blank: peak == 0, Levels: []string{scale.Axis(top), scale.Axis(top / 2), "0"}}
	if len(times) == 0 {
		return c, top
	}
	first, last := times[0], times[len(times)-1]
	axis := "15:04"
	if last.Sub(first) > 36*time.Hour {
		axis = "Jan 2"
	}
	c.Times = []string{first.Format(axis), times[len(times)/2].Format(axis), last.Format(axis)}
	for i, at := range times {
		tip := []string{at.Format("Jan 2, 15:04 UTC")}
		for _, s := range series {
			if !math.IsNaN(s.Values[i]) {
				tip = append(tip, s.Name+": "+scale.Exact(s.Values[i]))
			}
		}
		c.Tips = append(c.Tips, strings.Join(tip, "\n"))
	}
	return c, top
}

func highest(values []float64) (peak float64) {
	for _, value := range values {
		if value > peak {
			peak = value
		}
	}
	return peak
}

// roundUp returns a round number, at least peak, whose half is whole.
func roundUp(peak float64) float64 {
	for unit := 1.0; ; unit *= 10 {
		for _, multiple := range []float64{2, 4, 6, 8, 10, 12, 16} {
			if multiple*unit >= peak {
				return multiple * unit
			}
		}
	}
}
