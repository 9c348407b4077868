package listener

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/dataplane/listener/internal/journal"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	itemsAtOnce = 1000
	// reportBytes leaves room under the server's limit for the largest attempt.
	reportBytes = 512 << 10
	// trimAfter is longer than the gap between two pulls of a backlog, because a trim delays reports.
	trimAfter = time.Second
)

func journalError(err error) error {
	return fmt.Errorf("the journal has failed: %w. Nothing is lost: start again once it can be written and read", err)
}

// confirm has the server told that a delivery is in the journal.
func (l *listener) confirm(id string) {
	if d := l.pending[id]; !d.confirming {
		d.confirming = true
		l.outbox = append(l.outbox, journal.Attempt{Delivery: id})
	}
}

// reportAll reports until the listener stops, or returns why it must. What
// happens during one report goes in the next, so batches grow with the load.
func (l *listener) reportAll() error {
	for failures := 0; l.running.Err() == nil; {
		var unsent bool
		l.change(func() { unsent = len(l.outbox) > 0 && l.endpoint != "" })
		if !unsent {
			if err := l.awaitReports(); err != nil {
				return journalError(err)
			}
			continue
		}
		switch err := l.reportSome(l.running); {
		case err == nil:
			failures = 0
		case errors.As(err, new(transient)):
			if failures++; failures == 1 && l.running.Err() == nil {
				l.notify(ReportsDelayed, "Cannot report to %s: %v. Reports wait in the journal.", l.DataURL, err)
			}
			l.change(func() { l.reconciling = false })
			l.pause(failures)
		default:
			return err
		}
	}
	return nil
}

// awaitReports waits for something to report, and trims the journal if that takes a while.
func (l *listener) awaitReports() error {
	select {
	case <-l.wakeReport:
		return nil
	case <-l.running.Done():
		return nil
	case <-time.After(trimAfter):
	}
	var idle bool
	if l.change(func() { idle = len(l.pending) == 0 }); idle {
		if err := l.journal.Trim(l.running); err != nil {
			return err
		}
	}
	select {
	case <-l.wakeReport:
	case <-l.running.Done():
	}
	return nil
}

// reportSome sends the start of the outbox. Only one call runs at a time.
func (l *listener) reportSome(ctx context.Context) error {
	request, taken, err := l.nextReport()
	if err != nil {
		return journalError(err)
	}
	answer := new(hookwheelv1.ReportResponse)
	if err := l.call(ctx, l.route("report"), request, answer); err != nil {
		return err
	}
	if err := l.journal.Reported(request.Attempts); err != nil {
		return journalError(err)
	}
	l.change(func() {
		if l.catchUp > 0 && l.catchUp <= taken {
			l.reconciling = false
		}
		l.outbox, l.catchUp = l.outbox[taken:], max(l.catchUp-taken, 0)
		for _, attempt := range request.Attempts {
			if l.finished[attempt.Delivery] == attempt.Attempt {
				l.reported = append(l.reported, journal.Attempt{Delivery: attempt.Delivery, Number: attempt.Attempt})
			}
		}
		l.dropAll(answer.Ended)
	})
	return nil
}

// nextReport returns a request for the first entries of the outbox, and how many they are.
func (l *listener) nextReport() (request *hookwheelv1.ReportRequest, taken int, err error) {
	request = &hookwheelv1.ReportRequest{Listener: l.journal.ID, Session: l.session}
	l.mu.Lock()
	entries := l.outbox[:min(len(l.outbox), itemsAtOnce)] // Others only append.
	l.mu.Unlock()
	for size := 0; taken < len(entries) && size < reportBytes; taken++ {
		entry := entries[taken]
		if entry.Number == 0 {
			if l.takeConfirmation(entry.Delivery) {
				request.Received = append(request.Received, entry.Delivery)
			}
			continue
		}
		attempt, err := l.reports.take(entry, l.journal.Report)
		if err != nil {
			return nil, 0, err
		}
		request.Attempts = append(request.Attempts, attempt)
		size += proto.Size(attempt)
	}
	request.SendTime = timestamppb.Now()
	return request, taken, nil
}

// takeConfirmation reports false if the delivery is finished, and so needs none.
func (l *listener) takeConfirmation(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.pending[id]
	if d != nil {
		d.confirming = false
	}
	return d != nil
}
