package journal

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Contents is what a journal held when it was opened, without the bodies.
type Contents struct {
	// Settings is nil in a new journal.
	Settings   *hookwheelv1.ListenerSettings
	LastStart  time.Time
	Pending    []Pending
	Unreported []Attempt
}

// Attempt names one attempt.
type Attempt struct {
	Delivery string
	Number   int32
}

// Pending is a delivery that needs an attempt.
type Pending struct {
	Next Attempt
	// Due is zero for at once.
	Due   time.Time
	Bytes int
}

func (a Attempt) key() string {
	return string(binary.BigEndian.AppendUint16([]byte(reportKind+a.Delivery), uint16(a.Number)))
}

// batch keeps the first error of its writes.
type batch struct {
	*pebble.Batch
	err error
}

func (b *batch) set(key string, value []byte) { b.err = cmp.Or(b.err, b.Set([]byte(key), value, nil)) }
func (b *batch) delete(key string)            { b.err = cmp.Or(b.err, b.Delete([]byte(key), nil)) }

func (b *batch) setMessage(key string, message proto.Message) {
	value, err := proto.Marshal(message)
	b.err = cmp.Or(b.err, err)
	b.set(key, value)
}

// write commits a batch. Pebble lets those that come together share an fsync.
func (j *Journal) write(options *pebble.WriteOptions, fill func(*batch)) error {
	b := &batch{Batch: j.db.NewBatch()}
	defer b.Close()
	if fill(b); b.err != nil || b.Empty() {
		return b.err
	}
	j.untrimmed.Add(int64(b.Len()))
	return b.Commit(options)
}

func (j *Journal) get(key string, use func(value []byte) error) error {
	value, closer, err := j.db.Get([]byte(key))
	if err != nil {
		return err
	}
	defer closer.Close()
	return use(value)
}

func (j *Journal) getMessage(key string, message proto.Message) error {
	return j.get(key, func(value []byte) error { return proto.Unmarshal(value, message) })
}

// Store keeps offers, and settings unless they are nil.
func (j *Journal) Store(settings *hookwheelv1.ListenerSettings, offers []*hookwheelv1.Offer) error {
	return j.write(pebble.Sync, func(b *batch) {
		if settings != nil {
			b.setMessage(settingsKey, settings)
		}
		for _, offer := range offers {
			b.setMessage(offerKind+offer.Delivery, offer)
		}
	})
}

// Offer reads a pending delivery.
func (j *Journal) Offer(delivery string) (*hookwheelv1.Offer, error) {
	offer := new(hookwheelv1.Offer)
	return offer, j.getMessage(offerKind+delivery, offer)
}

// Record keeps an attempt. Unless it names a next one, the delivery goes in the same write.
func (j *Journal) Record(report *hookwheelv1.AttemptReport) error {
	return j.write(pebble.Sync, func(b *batch) {
		b.setMessage(Attempt{report.Delivery, report.Attempt}.key(), report)
		b.setMessage(lastStartKey, report.StartTime)
		if report.NextAttemptTime == nil {
			b.drop(report.Delivery)
		} else {
			b.setMessage(progressKind+report.Delivery, &hookwheelv1.AttemptReport{Attempt: report.Attempt, NextAttemptTime: report.NextAttemptTime})
		}
	})
}

// Report reads an attempt that is not yet reported.
func (j *Journal) Report(attempt Attempt) (*hookwheelv1.AttemptReport, error) {
	report := new(hookwheelv1.AttemptReport)
	return report, j.getMessage(attempt.key(), report)
}

// Reported forgets attempts that the server has.
func (j *Journal) Reported(reports []*hookwheelv1.AttemptReport) error {
	return j.write(pebble.NoSync, func(b *batch) {
		for _, report := range reports {
			b.delete(Attempt{report.Delivery, report.Attempt}.key())
		}
	})
}

// Drop forgets a delivery that needs no more attempts.
func (j *Journal) Drop(delivery string) error {
	return j.write(pebble.NoSync, func(b *batch) { b.drop(delivery) })
}

func (b *batch) drop(delivery string) {
	b.delete(offerKind + delivery)
	b.delete(progressKind + delivery)
}

// Trim gives back the space of finished work, if there can be much of it.
// Pebble would wait for more writes, which an idle listener never makes.
func (j *Journal) Trim(ctx context.Context) error {
	if j.untrimmed.Load() < 2*memoryBytes {
		return nil
	}
	j.untrimmed.Store(0)
	return j.db.Compact(ctx, []byte{0}, []byte{0xff}, false)
}

// load reads every record, so that damage is found now.
func (j *Journal) load() (_ *Contents, err error) {
	iterator, err := j.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, iterator.Close()) }()
	contents, places := new(Contents), map[string]int{}
	for valid := iterator.First(); valid; valid = iterator.Next() {
		value, err := iterator.ValueAndErr()
		if err == nil {
			err = contents.add(string(iterator.Key()), value, places)
		}
		if err != nil {
			return nil, fmt.Errorf("record %q: %w", iterator.Key(), err)
		}
	}
	return contents, nil
}

// add takes records in the order of their keys. places finds a delivery in Pending.
func (c *Contents) add(key string, value []byte, places map[string]int) (err error) {
	var offer hookwheelv1.Offer
	var report hookwheelv1.AttemptReport
	var start timestamppb.Timestamp
	switch kind := key[:min(len(key), 1)]; kind {
	case settingsKey:
		c.Settings = new(hookwheelv1.ListenerSettings)
		err = proto.Unmarshal(value, c.Settings)
	case lastStartKey:
		err = proto.Unmarshal(value, &start)
		c.LastStart = start.AsTime()
	case offerKind:
		err = proto.Unmarshal(value, &offer)
		places[offer.Delivery] = len(c.Pending)
		c.Pending = append(c.Pending, Pending{Next: Attempt{offer.Delivery, offer.Attempt}, Bytes: len(value)})
	case progressKind:
		err = proto.Unmarshal(value, &report)
		if place, pending := places[key[len(kind):]]; pending {
			c.Pending[place].Next.Number, c.Pending[place].Due = report.Attempt+1, report.NextAttemptTime.AsTime()
		}
	case reportKind:
		err = proto.Unmarshal(value, &report)
		c.Unreported = append(c.Unreported, Attempt{report.Delivery, report.Attempt})
	}
	return err
}
