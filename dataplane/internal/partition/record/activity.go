package record

import (
	"math"
	"math/bits"
	"time"
)

// ActivityShown is how far back a project's activity can be asked for.
const ActivityShown = 7 * 24 * time.Hour

// Add counts other's activity in a too.
func (a *Activity) Add(other *Activity) {
	a.Accepted += other.Accepted
	a.Enqueued += other.Enqueued
	a.Ended += other.Ended
	a.Delivered += other.Delivered
	a.Dead += other.Dead
	a.FailedAttempts += other.FailedAttempts
	a.AttemptDurations = Histogram(a.AttemptDurations).plus(other.AttemptDurations)
	a.FirstAttemptDelays = Histogram(a.FirstAttemptDelays).plus(other.FirstAttemptDelays)
}

// Histogram counts durations, in two buckets for each doubling. It ends with
// its highest bucket that is not empty. The buckets are a stored format.
type Histogram []uint64

const histogramUnit = 64 * time.Microsecond

// With counts one more duration. Like append, it may change h.
func (h Histogram) With(d time.Duration) Histogram {
	units := uint64(max(d, 0) / histogramUnit)
	bucket := int(units)
	if doublings := bits.Len64(units) - 1; doublings > 0 {
		bucket = 2*doublings + int(units>>(doublings-1)&1)
	}
	h = h.atLeast(bucket + 1)
	h[bucket]++
	return h
}

func (h Histogram) plus(other Histogram) Histogram {
	h = h.atLeast(len(other))
	for bucket, count := range other {
		h[bucket] += count
	}
	return h
}

func (h Histogram) atLeast(buckets int) Histogram {
	if len(h) < buckets {
		return append(h, make(Histogram, buckets-len(h))...)
	}
	return h
}

// Quantile returns the middle of the bucket that contains the quantile q, from 0 to 1.
func (h Histogram) Quantile(q float64) time.Duration {
	var total, below uint64
	for _, count := range h {
		total += count
	}
	rank := max(uint64(math.Ceil(q*float64(total))), 1)
	for bucket, count := range h {
		if below += count; below >= rank {
			return bucketStart(bucket)/2 + bucketStart(bucket+1)/2
		}
	}
	return 0
}

func bucketStart(bucket int) time.Duration {
	if bucket < 2 {
		return time.Duration(bucket) * histogramUnit
	}
	return time.Duration(2+bucket%2) << (bucket/2 - 1) * histogramUnit
}

const dayMS = 24 * 60 * 60 * 1000

// Day returns the number of the UTC day that contains a time, by which usage is kept.
func Day(unixMS int64) uint32 { return uint32(unixMS / dayMS) }

// DayStart returns when a day begins.
func DayStart(day uint32) time.Time { return time.UnixMilli(int64(day) * dayMS).UTC() }

// MonthStart returns when the UTC month that contains t begins.
func MonthStart(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}
