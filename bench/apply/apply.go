// Package apply times `hookwheel apply` and `hookwheel export` with a large
// configuration. It is not for use outside Hookwheel.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/session"
)

const (
	preamble    = "version: 1\nowner: bench\n"
	maxChannels = 100_000
	maxNodes    = 5
)

// Config sizes a run.
type Config struct {
	// Channels is also the number of endpoints.
	Channels int
	Nodes    int
}

// DefaultConfig is the size that the target is for.
func DefaultConfig() Config { return Config{Channels: 50_000, Nodes: 1} }

// Step is one run of the command.
type Step struct {
	Name    string
	Seconds float64
	// CommandCPU and NodeCPU are in seconds too.
	CommandCPU, NodeCPU float64
}

// Report is what a run measured.
type Report struct {
	Config
	FileBytes int
	Steps     []Step
	// PeakRSSBytes is that of the node that took the calls.
	PeakRSSBytes uint64
}

// Run measures each step on a fresh cluster. No event is sent.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	if err := cmp.Or(trial.InRange("channels", config.Channels, 1, maxChannels), trial.InRange("nodes", config.Nodes, 1, maxNodes)); err != nil {
		return nil, err
	}
	cluster, err := s.Gateway(ctx, "apply", config.Nodes)
	if err != nil {
		return nil, err
	}
	report := &Report{Config: config}
	return report, trial.WithHookwheel(ctx, cluster, func(cluster *gateway.Cluster) error {
		return report.measure(ctx, s, cluster.Nodes[0])
	})
}

func (r *Report) measure(ctx context.Context, s *session.Session, node *gateway.Node) error {
	file, objects := document(r.Channels), 2*r.Channels
	r.FileBytes = len(file)
	unchanged := fmt.Sprintf("No changes: %d unchanged.", objects)
	var output string
	for _, step := range []struct {
		name, command string
		input         *string
		want          string
	}{
		{"create", "apply -f -", &file, fmt.Sprintf("Applied: %d created,", objects)},
		{"apply again", "apply -f -", &file, unchanged},
		{"export", "export", new(""), "version: 1"},
		{"apply the export", "apply -f -", &output, unchanged},
		{"prune", "apply -f - --prune", new(preamble), fmt.Sprintf(" %d deleted,", objects)},
	} {
		s.Logf("%s", step.name)
		var err error
		if output, err = r.runStep(ctx, node, step.name, step.command, *step.input); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		if !strings.Contains(output, step.want) {
			return fmt.Errorf("%s: the output does not have %q", step.name, step.want)
		}
	}
	return nil
}

// runStep times a command, and returns its output.
func (r *Report) runStep(ctx context.Context, node *gateway.Node, name, words, input string) (string, error) {
	var stdout, stderr strings.Builder
	command := node.Command(ctx, strings.Fields(words)...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	before, err := node.Process().Usage()
	if err != nil {
		return "", err
	}
	start := time.Now()
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	elapsed, commandCPU := time.Since(start), command.ProcessState.UserTime()+command.ProcessState.SystemTime()
	after, err := node.Process().Usage()
	r.Steps = append(r.Steps, Step{name, elapsed.Seconds(), commandCPU.Seconds(), (after.CPU - before.CPU).Seconds()})
	r.PeakRSSBytes = after.PeakRSSBytes
	return stdout.String(), err
}

func document(channels int) string {
	var file strings.Builder
	file.WriteString(preamble + "x-endpoint: &endpoint\n  timeout: 15s\n  retry: {preset: ladder}\nchannels:\n")
	for i := range channels {
		fmt.Fprintf(&file, "  - name: customer-%d\n    labels: {customer: %[1]d}\n", i)
	}
	file.WriteString("endpoints:\n")
	for i := range channels {
		fmt.Fprintf(&file, "  - <<: *endpoint\n    name: orders-%d\n    channels: [customer-%[1]d]\n    url: http://127.0.0.1/customers/%[1]d\n    event_types: [order.*]\n", i)
	}
	return file.String()
}

// WriteText prints the report.
func (r *Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "%d channels and %[1]d endpoints in a file of %.1f MiB; nodes: %d\n", r.Channels, float64(r.FileBytes)/(1<<20), r.Nodes)
	for _, step := range r.Steps {
		fmt.Fprintf(w, "  %-18s %6.1f s   CPU: command %.1f s, node %.1f s\n", step.Name, step.Seconds, step.CommandCPU, step.NodeCPU)
	}
	fmt.Fprintf(w, "peak memory of the node: %d MiB\ntarget: create 50000 of each in under 60 s\n", r.PeakRSSBytes>>20)
}
