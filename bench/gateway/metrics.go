package gateway

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Metric reads the value of each series of one of the node's metrics.
func (n *Node) Metric(ctx context.Context, name string) ([]float64, error) {
	response, err := Get(ctx, n.ControlURL()+"/metrics")
	if err != nil {
		return nil, err
	}
	return parseMetric(string(response.Body), name)
}

// parseMetric fails on a metric that is absent, since a zero would meet most targets.
func parseMetric(text, name string) (values []float64, err error) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return nil, fmt.Errorf("the metric %s: %w", name, err)
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("the node has no metric %s", name)
	}
	return values, nil
}
