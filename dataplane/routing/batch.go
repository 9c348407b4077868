package routing

import (
	"time"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	defaultBatchEvents = 100
	maxBatchEvents     = 1000
	defaultBatchBytes  = 1 << 20
	maxBatchWait       = time.Hour
)

// Batch has the limits of an endpoint's batches.
type Batch struct {
	MaxEvents, MaxBytes int
	MaxWait             time.Duration
}

// batch returns nil for an endpoint that gets each event in a request of its own.
func (c *checker) batch(message *hookwheelv1.Batch) *Batch {
	if message == nil {
		return nil
	}
	return &Batch{
		MaxEvents: c.integer("batch.max_events", message.MaxEvents, defaultBatchEvents, 1, maxBatchEvents),
		MaxBytes:  c.integer("batch.max_bytes", message.MaxBytes, defaultBatchBytes, 1, MaxBodyBytes),
		MaxWait:   c.duration("batch.max_wait", message.GetMaxWait(), 0, 0, maxBatchWait),
	}
}

// FillBatchDefaults spells out the sizes that an endpoint's batches have by default. The message may be nil.
func FillBatchDefaults(message *hookwheelv1.Batch) {
	if message == nil {
		return
	}
	if message.MaxEvents == nil {
		message.MaxEvents = new(int32(defaultBatchEvents))
	}
	if message.MaxBytes == nil {
		message.MaxBytes = new(int32(defaultBatchBytes))
	}
}
