// Package batch gathers the commands of many goroutines into few large sends.
package batch

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// MaxBytes caps a batch, but for the first command of each line. Writing one
	// takes far less time than a heartbeat may be delayed by.
	MaxBytes = 1 << 20
	// MaxPendingBytes caps the commands of waiting callers, queued and in flight.
	MaxPendingBytes = 40 << 20
	// commandOverhead makes a crowd of tiny commands count too.
	commandOverhead = 64

	minCrowd        = 4
	lingerPerCaller = 125 * time.Microsecond
	// maxCrowd makes a batch's fixed cost small. Waiting for more would only
	// leave the processors idle, with every caller in one batch.
	maxCrowd  = 48
	maxLinger = maxCrowd * lingerPerCaller
	// submitLinger is how long submitted commands wait for a batch to join.
	submitLinger = 2 * time.Millisecond
)

// Errors that mean that a command was not sent.
var (
	ErrFull    = errors.New("too many commands are waiting to be stored")
	ErrNotSent = errors.New("the command was not sent")
)

// Send delivers a batch and returns a result for each command. It must return
// when ctx ends, and must not keep the outer slice.
type Send func(ctx context.Context, commands [][]byte) ([][]byte, error)

// Queue sends commands in the order of their arrival, one batch at a time. What
// arrives during one send makes up the next.
//
// That alone does not give large batches. A send costs much the same processor
// time whatever its size, and when processors are scarce the sender runs as soon
// as one command is there, while the callers that would have joined it wait
// their turn. So the queue lingers, but only for callers that it has reason to
// expect: the crowd is the number of commands that were waited for, in flight or
// queued, when the last send ended. The next batch leaves as soon as that many
// are back, or when a time in proportion to the crowd has passed since the last
// send ended. One caller, or one that comes after a pause, never waits.
//
// Submitted commands have no waiting caller. They are not part of the crowd and
// move no deadline. They go ahead of the others, so that finished work is not
// delayed by a flood of new work.
//
// When a send fails, all that is queued behind it fails too, so no command ever
// overtakes an earlier one of its kind.
type Queue struct {
	wake        chan struct{}
	waiters     sync.Pool
	mostCallers int // of one batch

	mu           sync.Mutex
	awaited      []item // those with a waiter
	submitted    []item
	queuedBytes  int
	pendingBytes int
	listening    bool
	wanted       int // while listening: how many awaited commands end the wait
	closed       bool
}

type item struct {
	command []byte
	waiter  *waiter
	done    func([]byte, error)
}

func (i item) size() int { return len(i.command) + commandOverhead }

// waiter belongs to the sender until its last result is in.
type waiter struct {
	ready    chan struct{}
	results  [][]byte
	expected int
	err      error
	// joinedLongLine is zero unless a whole batch was ahead of it.
	joinedLongLine time.Time
}

// NewQueue returns a queue that keeps commands until Run is called.
func NewQueue() *Queue {
	q := &Queue{wake: make(chan struct{}, 1), mostCallers: callersPerProcessor * runtime.GOMAXPROCS(0)}
	q.waiters.New = func() any { return &waiter{ready: make(chan struct{}, 1)} }
	return q
}

// Do sends commands and fills results, which has the same non-zero length. If
// ctx ends first they may still be sent.
func (q *Queue) Do(ctx context.Context, commands, results [][]byte) error {
	w := q.waiters.Get().(*waiter)
	w.expected = len(commands)
	if err := q.enqueue(commands, w); err != nil {
		q.waiters.Put(w)
		return err
	}
	select {
	case <-w.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	copy(results, w.results)
	err := w.err
	clear(w.results)
	w.results, w.err, w.joinedLongLine = w.results[:0], nil, time.Time{}
	q.waiters.Put(w)
	return err
}

func (q *Queue) enqueue(commands [][]byte, w *waiter) error {
	size := 0
	for _, command := range commands {
		size += item{command: command}.size()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrNotSent
	}
	if q.pendingBytes+size > MaxPendingBytes {
		return ErrFull
	}
	if len(q.awaited) >= q.mostCallers {
		w.joinedLongLine = time.Now()
	}
	for _, command := range commands {
		q.awaited = append(q.awaited, item{command: command, waiter: w})
	}
	q.pendingBytes += size
	q.queuedBytes += size
	q.notify()
	return nil
}

// Submit queues a command without waiting and without limit. done, if not nil,
// runs on the sender's goroutine. Submit reports false once Run has returned.
func (q *Queue) Submit(command []byte, done func([]byte, error)) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	submitted := item{command: command, done: done}
	q.submitted = append(q.submitted, submitted)
	q.queuedBytes += submitted.size()
	q.notify()
	return true
}

func (q *Queue) notify() {
	if q.listening && q.satisfied(q.wanted) {
		q.listening = false
		q.wake <- struct{}{}
	}
}

func (q *Queue) satisfied(wanted int) bool {
	return q.queuedBytes > 0 && (len(q.awaited) >= wanted || q.queuedBytes >= MaxBytes)
}

// Run sends batches until ctx ends, and then fails what is left with ErrNotSent.
func (q *Queue) Run(ctx context.Context, send Send) {
	defer q.failQueued(true)
	var (
		items    []item
		commands [][]byte
		crowd    int
		lastSent time.Time
	)
	for q.gather(ctx, crowd, lastSent) {
		finish(q.shed(), nil, ErrFull)
		if items = q.cut(items[:0]); len(items) == 0 {
			continue
		}
		for _, taken := range items {
			commands = append(commands, taken.command)
		}
		results, err := send(ctx, commands)
		crowd, lastSent = q.release(items), time.Now()
		finish(items, results, err)
		if err != nil {
			q.failQueued(false)
		}
		clear(items)
		clear(commands)
		commands = commands[:0]
	}
}

// gather waits until it is time to send, and reports whether ctx is still live.
func (q *Queue) gather(ctx context.Context, crowd int, lastSent time.Time) bool {
	q.await(ctx, 0, time.Time{})
	q.await(ctx, 1, time.Now().Add(submitLinger))
	runtime.Gosched() // Callers that are ready to run get to join.
	if q.waiting() > q.mostCallers {
		awaitProcessors()
	} else if crowd >= minCrowd {
		q.await(ctx, min(crowd, maxCrowd), lastSent.Add(min(time.Duration(crowd)*lingerPerCaller, maxLinger)))
	}
	return ctx.Err() == nil
}

func (q *Queue) waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.awaited)
}

// await returns once the queue is satisfied, or at the deadline if there is one.
func (q *Queue) await(ctx context.Context, wanted int, deadline time.Time) {
	q.mu.Lock()
	if q.satisfied(wanted) || !deadline.IsZero() && time.Until(deadline) <= 0 {
		q.mu.Unlock()
		return
	}
	q.listening, q.wanted = true, wanted
	q.mu.Unlock()

	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-q.wake:
		return
	case <-expired:
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.listening {
		<-q.wake
	}
	q.listening = false
}

// cut moves the next batch from the queue to items.
func (q *Queue) cut(items []item) []item {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := 0
	// Each line gives at least one command, so that neither can starve the other.
	take := func(line *[]item, most int) {
		for n, next := range *line {
			if n == most || n > 0 && size+next.size() > MaxBytes {
				clear((*line)[:n])
				*line = (*line)[n:]
				return
			}
			size += next.size()
			items = append(items, next)
		}
		clear(*line)
		*line = (*line)[:0]
	}
	take(&q.submitted, len(q.submitted))
	take(&q.awaited, q.mostCallers)
	q.queuedBytes -= size
	return items
}

// release returns the room that items took, and counts the crowd.
func (q *Queue) release(items []item) (crowd int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, sent := range items {
		if sent.waiter != nil {
			q.pendingBytes -= sent.size()
			crowd++
		}
	}
	return crowd + len(q.awaited)
}

func (q *Queue) failQueued(closing bool) {
	q.mu.Lock()
	items := slices.Concat(q.submitted, q.awaited)
	q.submitted, q.awaited, q.queuedBytes, q.pendingBytes, q.closed = nil, nil, 0, 0, closing
	q.mu.Unlock()
	finish(items, nil, ErrNotSent)
}

func finish(items []item, results [][]byte, err error) {
	for i, sent := range items {
		var result []byte
		if err == nil {
			result = results[i]
		}
		if sent.waiter != nil {
			sent.waiter.add(result, err)
		} else if sent.done != nil {
			sent.done(result, err)
		}
	}
}

// errPartlySent replaces ErrNotSent when a caller's earlier commands did leave.
var errPartlySent = errors.New("only some of the commands were sent")

func (w *waiter) add(result []byte, err error) {
	if w.err == nil && err != nil {
		w.err = err
		if len(w.results) > 0 {
			w.err = errPartlySent
		}
	}
	w.results = append(w.results, result)
	if len(w.results) == w.expected {
		w.ready <- struct{}{}
	}
}
