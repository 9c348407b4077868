// Package summary condenses the figures of several rounds, and lays out tables.
package summary

import (
	"fmt"
	"io"
	"slices"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// Spread is the median and the range of one figure over the rounds.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// Of takes one figure from each round. With no rounds it is all zero.
func Of[Round any](rounds []Round, figure func(Round) float64) Spread {
	if len(rounds) == 0 {
		return Spread{}
	}
	values := make([]float64, len(rounds))
	for i, round := range rounds {
		values[i] = figure(round)
	}
	slices.Sort(values)
	last := len(values) - 1
	return Spread{Median: (values[last/2] + values[(last+1)/2]) / 2, Min: values[0], Max: values[last]}
}

// Text is the median, and then the range if there is one.
func (s Spread) Text(decimals int) string {
	if s.Min == s.Max {
		return fmt.Sprintf("%.*f", decimals, s.Median)
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", decimals, s.Median, decimals, s.Min, decimals, s.Max)
}

// WriteTable writes rows under a header.
func WriteTable(w io.Writer, header []string, rows [][]string) {
	t := table.NewWriter()
	t.SetOutputMirror(w)
	t.SetStyle(table.StyleLight)
	t.Style().Format.Header = text.FormatDefault
	t.AppendHeader(cells(header))
	for _, row := range rows {
		t.AppendRow(cells(row))
	}
	t.Render()
}

func cells(texts []string) (row table.Row) {
	for _, cell := range texts {
		row = append(row, cell)
	}
	return row
}
