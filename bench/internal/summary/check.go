package summary

import (
	"errors"
	"fmt"
	"io"
)

// Mebibyte is the unit of memory in reports.
const Mebibyte = 1 << 20

// Target bounds a figure. The zero value allows any.
type Target struct {
	Least *float64 `json:"at_least,omitempty"`
	Most  *float64 `json:"at_most,omitempty"`
}

// AtLeast is a lower bound.
func AtLeast(bound float64) Target { return Target{Least: &bound} }

// AtMost is an upper bound.
func AtMost(bound float64) Target { return Target{Most: &bound} }

// Between is a lower and an upper bound.
func Between(least, most float64) Target { return Target{Least: &least, Most: &most} }

func (t Target) String() string {
	switch {
	case t.Least != nil && t.Most != nil:
		return fmt.Sprintf("%g to %g", *t.Least, *t.Most)
	case t.Least != nil:
		return fmt.Sprintf("at least %g", *t.Least)
	case t.Most != nil:
		return fmt.Sprintf("at most %g", *t.Most)
	default:
		return ""
	}
}

// Judge compares the median of a figure with the target.
func (t Target) Judge(name string, figure Spread) Check {
	met := (t.Least == nil || figure.Median >= *t.Least) && (t.Most == nil || figure.Median <= *t.Most)
	return Check{Name: name, Figure: figure, Target: t, Met: met}
}

// Check is a figure beside its target.
type Check struct {
	Name   string `json:"name"`
	Figure Spread `json:"figure"`
	Target Target `json:"target"`
	Met    bool   `json:"met"`
}

func (c Check) figureText() string {
	const large = 100
	if whole := c.Figure.Max == float64(int64(c.Figure.Max)) && c.Figure.Min == c.Figure.Max; whole || c.Figure.Min >= large {
		return c.Figure.Text(0)
	}
	return c.Figure.Text(2)
}

// Checks is a run's verdict.
type Checks []Check

// Add judges a figure that was measured once.
func (c *Checks) Add(name string, figure float64, target Target) {
	*c = append(*c, target.Judge(name, Spread{Median: figure, Min: figure, Max: figure}))
}

// Missed names each target that was missed, or is nil.
func (c Checks) Missed() (err error) {
	for _, check := range c {
		if !check.Met {
			err = errors.Join(err, fmt.Errorf("%s: %s, and the target is %s", check.Name, check.figureText(), check.Target))
		}
	}
	return err
}

// WriteText writes the checks as a table.
func (c Checks) WriteText(w io.Writer) {
	var rows [][]string
	for _, check := range c {
		target := check.Target.String()
		if !check.Met {
			target += ": MISSED"
		}
		rows = append(rows, []string{check.Name, check.figureText(), target})
	}
	WriteTable(w, []string{"Figure", "Measured", "Target"}, rows)
}

// Ratio is a figure over its baseline, or 0 if there is no baseline.
func Ratio(figure, baseline float64) float64 {
	if baseline == 0 {
		return 0
	}
	return figure / baseline
}
