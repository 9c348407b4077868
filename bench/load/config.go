package load

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/loopback"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// bodyMark is where a target's template takes the event's body.
const bodyMark = "{{body}}"

// Config describes a comparison with the relay. Its fields are the flags of
// `bench run`, which explain them.
type Config struct {
	Sizes       []int
	Rounds      int
	Connections int
	Rate        float64
	Warmup      time.Duration
	Duration    time.Duration
	Drain       time.Duration
	MaxEvents   int
	MaxOwed     int
	LargeEvery  int
	HTTPS       bool
	// Soak cuts the relay's window short, for a long run that is not about the ratio.
	Soak       bool
	NoRelay    bool
	NoIdle     bool
	ProfileDir string
	// PayloadDir, if set, has the bodies, and Sizes is ignored.
	PayloadDir string

	Nodes         int
	Batch         int
	Channels      int
	FanOut        int
	IdleEndpoints int
	Partitions    int
	DeliveryBatch int
	Keyed         bool
	Verified      bool
	InboundTLS    bool
	Spread        bool
	ReceiverDelay time.Duration
	FailShare     float64

	// No flag sets these. LeaderOnly sends all load to the first channel's
	// leader; package trial explains the others.
	LeaderOnly bool
	Stream     bool
	Stall      time.Duration

	ReceiverAddr string
	Target       Target

	// RelayCommand starts a relay, once --listen, --to and --ca-file are added.
	RelayCommand []string
	// BridgeBinary is the program in bench/jetstream.
	BridgeBinary string
}

// Target is another gateway that already runs on loopback.
type Target struct {
	URL       string
	Headers   []string
	Template  string
	Rewritten bool
	PIDs      []int
}

// DefaultConfig is the main benchmark.
func DefaultConfig() Config {
	return Config{
		Sizes: []int{1 << 10, 8 << 10}, Rounds: 3, Connections: 256,
		Warmup: 2 * time.Second, Duration: time.Minute, Drain: 2 * time.Minute, MaxEvents: 100_000_000,
		Nodes: 1, Channels: 1, FanOut: 1, Target: Target{Template: bodyMark},
	}
}

// Check names every setting that is out of range.
func (c Config) Check() error {
	problems := []error{
		trial.InRange("rounds", c.Rounds, 1, 25),
		trial.InRange("connections", c.Connections, 1, 20_000),
		trial.InRange("rate", c.Rate, 0, 10_000_000),
		trial.InRange("warmup", c.Warmup, 0, time.Hour),
		trial.InRange("duration", c.Duration, 100*time.Millisecond, time.Hour),
		trial.InRange("drain", c.Drain, 0, time.Hour),
		trial.InRange("max-events", c.MaxEvents, 1, 1_000_000_000),
		trial.InRange("max-owed", c.MaxOwed, 0, 1_000_000_000),
		trial.InRange("large-every", c.LargeEvery, 0, 1_000_000_000),
		trial.InRange("nodes", c.Nodes, 1, 9),
		trial.InRange("batch", c.Batch, 0, 1000),
		trial.InRange("channels", c.Channels, 1, 100_000),
		trial.InRange("fan-out", c.FanOut, 1, trial.MaxFanOut),
		trial.InRange("idle-endpoints", c.IdleEndpoints, 0, 1_000_000),
		trial.InRange("partitions", c.Partitions, 0, 1024),
		trial.InRange("delivery-batch", c.DeliveryBatch, 0, 1000),
		trial.InRange("receiver-delay", c.ReceiverDelay, 0, 5*time.Second),
		trial.InRange("fail-share", c.FailShare, 0, 1),
	}
	if c.Verified && c.Batch > 0 {
		problems = append(problems, errors.New("--verified is for inbound webhooks, and cannot go with --batch"))
	}
	if len(c.Sizes) == 0 {
		problems = append(problems, errors.New("--sizes needs at least one size"))
	}
	for _, size := range c.Sizes {
		problems = append(problems, trial.InRange("sizes", size, payload.MinBytes, payload.MaxBytes))
	}
	if c.ReceiverAddr != "" {
		problems = append(problems, loopback.CheckAddr(c.ReceiverAddr))
	}
	if c.Target.URL != "" {
		problems = append(problems, c.checkTarget())
	}
	return errors.Join(problems...)
}

func (c Config) checkTarget() error {
	if _, err := c.Target.resolve(); err != nil {
		return err
	}
	if c.ReceiverAddr == "" {
		return errors.New("--target needs --receiver-addr: the gateway must deliver to http://ADDR/endpoints/0")
	}
	for flag, set := range map[string]bool{
		"https": c.HTTPS, "nodes": c.Nodes > 1, "batch": c.Batch > 0, "channels": c.Channels > 1, "idle-endpoints": c.IdleEndpoints > 0,
		"partitions": c.Partitions > 0, "delivery-batch": c.DeliveryBatch > 0, "keyed": c.Keyed, "verified": c.Verified,
		"inbound-tls": c.InboundTLS, "spread": c.Spread, "profile": c.ProfileDir != "",
	} {
		if set {
			return fmt.Errorf("--%s is for Hookwheel, and cannot go with --target", flag)
		}
	}
	return nil
}

func (t Target) resolve() (trial.Target, error) {
	parsed, err := loopback.ParseURL(t.URL)
	if err != nil {
		return trial.Target{}, fmt.Errorf("--target: %w", err)
	}
	if parsed.Scheme != "http" {
		return trial.Target{}, errors.New("--target must be plain http://, as the relay is")
	}
	before, after, found := strings.Cut(t.Template, bodyMark)
	if !found {
		return trial.Target{}, fmt.Errorf("--target-template must contain %s", bodyMark)
	}
	target := trial.Target{Addrs: []string{parsed.Host}, Paths: []string{parsed.RequestURI()}, Before: before, After: after}
	for i, header := range t.Headers {
		name, value, found := strings.Cut(header, ":")
		if !found || name == "" {
			return trial.Target{}, fmt.Errorf("--target-header number %d must look like 'Name: value'", i+1)
		}
		target.Headers = append(target.Headers, [2]string{name, strings.TrimSpace(value)})
	}
	return target, nil
}
