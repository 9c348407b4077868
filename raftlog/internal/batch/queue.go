// Package batch gathers the commands of many goroutines into few large sends.
package batch

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/sched"
)

const (
	// MaxBytes caps a batch, but for the first command of each line. Writing one
	// takes far less time than a heartbeat may be delayed by.
	MaxBytes = 1 << 20
	// MaxPendingBytes caps the commands of waiting callers, queued and in flight.
	MaxPendingBytes = 40 << 20
	// commandOverhead makes a crowd of tiny commands count too.
	commandOverhead = 64
	// bytesPerWork is how many bytes cost as much as one delivery.
	bytesPerWork = 16 << 10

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

// Charge says whose share of the line a command takes.
type Charge struct {
	Owner sched.Owner
	// Work is how many deliveries the command makes. The queue adds what its size costs.
	Work int
}

// Send delivers a batch and returns a result for each command. It must return
// when ctx ends, and must not keep the outer slices.
type Send func(ctx context.Context, commands [][]byte, charges []Charge) ([][]byte, error)

// Queue sends commands one batch at a time. What arrives during one send makes up the next. If that is
// too much, owners get fair shares of the batch. One owner's commands keep the order of their arrival.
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
// overtakes an earlier one of its kind and owner.
type Queue struct {
	node     *Node
	wake     chan struct{}
	waiters  sync.Pool
	mostWork int // of one batch

	mu sync.Mutex
	// awaited has the commands with a waiter. Their grants are bytes, and their tickets are work.
	awaited     sched.Shares[*awaited]
	submitted   []item
	queuedBytes int
	queuedWork  int
	workInBatch map[sched.Owner]int
	lastCut     time.Time // It is kept only while the line is long.
	listening   bool
	wanted      int // while listening: how many awaited commands end the wait
	closed      bool
}

// item is a command in a batch. One that is awaited has no done.
type item struct {
	command []byte
	awaited *awaited
	done    func([]byte, error)
}

func sizeOf(command []byte) int { return len(command) + commandOverhead }

// awaited is a command whose caller waits.
type awaited struct {
	command []byte
	charge  Charge
	waiter  *waiter
	result  []byte
	ticket  sched.Ticket[*awaited]
	room    sched.Grant[*awaited]
	// joinedLongLine is zero unless a whole batch was ahead of it, and it may be refused.
	joinedLongLine time.Time
}

func (a *awaited) work() int { return max(a.charge.Work, 1) + len(a.command)/bytesPerWork }

// waiter belongs to the sender until its last result is in.
type waiter struct {
	ready   chan struct{}
	only    awaited // It spares Do an allocation.
	missing int
	anyLeft bool
	err     error
}

// NewQueue returns a queue that keeps commands until Run is called.
func NewQueue(node *Node) *Queue {
	q := &Queue{node: node, workInBatch: map[sched.Owner]int{}, wake: make(chan struct{}, 1), mostWork: workPerProcessor * runtime.GOMAXPROCS(0)}
	q.awaited.Capacity = MaxPendingBytes
	q.waiters.New = func() any { return &waiter{ready: make(chan struct{}, 1)} }
	return q
}

// Do sends a command and returns its result, or refuses it with ErrFull. If ctx ends first it may still be sent.
func (q *Queue) Do(ctx context.Context, command []byte, charge Charge) ([]byte, error) {
	w := q.waiters.Get().(*waiter)
	w.only, w.missing = awaited{command: command, charge: charge, waiter: w}, 1
	err := q.enqueue(&w.only)
	if err == nil {
		select {
		case <-w.ready:
			err = w.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	result := w.only.result
	*w = waiter{ready: w.ready}
	q.waiters.Put(w)
	return result, err
}

func (q *Queue) enqueue(a *awaited) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrNotSent
	}
	if q.isOverShare(a) {
		return ErrFull
	}
	if q.queuedWork >= q.mostWork {
		a.joinedLongLine = time.Now()
	}
	q.join(a)
	q.notify()
	return nil
}

func (q *Queue) join(a *awaited) {
	a.ticket.Value, a.room = a, q.awaited.Take(a.charge.Owner, sizeOf(a.command))
	q.awaited.Join(&a.ticket, a.charge.Owner, a.work())
	q.node.note(a.charge.Owner, a.ticket.IsFirst())
	q.queuedBytes += sizeOf(a.command)
	q.queuedWork += a.work()
}

// left counts a command that has left the line.
func (q *Queue) left(a *awaited) item {
	q.queuedBytes -= sizeOf(a.command)
	q.queuedWork -= a.work()
	return item{command: a.command, awaited: a}
}

// DoForwarded sends the batch of another node's queue, which must not be empty. It refuses none of it:
// that queue has done so for those who are over their share, and sends one batch at a time.
func (q *Queue) DoForwarded(ctx context.Context, commands [][]byte, charges []Charge) ([][]byte, error) {
	w, all := &waiter{ready: make(chan struct{}, 1), missing: len(commands)}, make([]awaited, len(commands))
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return nil, ErrNotSent
	}
	for i := range all {
		all[i] = awaited{command: commands[i], charge: charges[i], waiter: w}
		all[i].charge.Owner.Class = sched.Forwarded // Others' commands wait with it, so it must not stand in a long local line.
		q.join(&all[i])
	}
	q.notify()
	q.mu.Unlock()

	select {
	case <-w.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	results := make([][]byte, len(all))
	for i := range all {
		results[i] = all[i].result
	}
	return results, w.err
}

// Status describes the line to an operator. What is used is bytes.
func (q *Queue) Status() sched.Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	status := q.awaited.Status()
	if q.queuedWork < q.mostWork {
		status.Waiting = 0 // They all go in the next batch.
	}
	return status
}

// Submit queues a command without waiting and without limit. done, if not nil,
// runs on the sender's goroutine. Submit reports false once Run has returned.
func (q *Queue) Submit(command []byte, done func([]byte, error)) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.submitted = append(q.submitted, item{command: command, done: done})
	q.queuedBytes += sizeOf(command)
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
	return q.queuedBytes > 0 && (q.awaited.Waiting() >= wanted || q.queuedBytes >= MaxBytes)
}

// Run sends batches until ctx ends, and then fails what is left with ErrNotSent.
func (q *Queue) Run(ctx context.Context, send Send) {
	defer q.failQueued(true)
	var (
		items    []item
		commands [][]byte
		charges  []Charge
		crowd    int
		lastSent time.Time
		sendTook time.Duration
	)
	for most := q.gather(ctx, crowd, lastSent, sendTook); ctx.Err() == nil; most = q.gather(ctx, crowd, lastSent, sendTook) {
		finish(q.shed(), nil, ErrFull)
		if items = q.cut(items[:0], most); len(items) == 0 {
			continue
		}
		for _, taken := range items {
			if commands, charges = append(commands, taken.command), append(charges, Charge{}); taken.awaited != nil {
				charges[len(charges)-1] = taken.awaited.charge
			}
		}
		began := time.Now()
		results, err := send(ctx, commands, charges)
		crowd, lastSent = q.release(items), time.Now()
		sendTook = lastSent.Sub(began)
		finish(items, results, err)
		if err != nil {
			q.failQueued(false)
		}
		clear(items)
		clear(commands)
		commands, charges = commands[:0], charges[:0]
	}
}

// gather waits until it is time to send, and returns the batch's quota.
func (q *Queue) gather(ctx context.Context, crowd int, lastSent time.Time, lastSendTook time.Duration) quota {
	q.await(ctx, 0, time.Time{})
	q.await(ctx, 1, time.Now().Add(submitLinger))
	if q.isLong() {
		return q.pace(lastSendTook)
	}
	runtime.Gosched() // Callers that are ready to run get to join.
	if crowd >= minCrowd {
		q.await(ctx, min(crowd, maxCrowd), lastSent.Add(min(time.Duration(crowd)*lingerPerCaller, maxLinger)))
	}
	return quota{all: q.mostWork}
}

func (q *Queue) isLong() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.queuedWork > q.mostWork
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

// cut moves the next batch from the queue to items. Each line gives at least one command, so that neither can starve the other.
func (q *Queue) cut(items []item, most quota) []item {
	q.mu.Lock()
	defer q.mu.Unlock()
	size, taken := 0, 0
	for _, next := range q.submitted {
		if taken > 0 && size+sizeOf(next.command) > MaxBytes {
			break
		}
		size, taken = size+sizeOf(next.command), taken+1
	}
	items, q.submitted = append(items, q.submitted[:taken]...), slices.Delete(q.submitted, 0, taken)
	q.queuedBytes -= size

	return q.cutAwaited(items, max(MaxBytes-size, MaxBytes/4), most)
}

// release returns the room that items took, and counts the crowd.
func (q *Queue) release(items []item) (crowd int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, sent := range items {
		if sent.awaited != nil {
			sent.awaited.room.Release()
			crowd++
		}
	}
	return crowd + q.awaited.Waiting()
}

func (q *Queue) failQueued(closing bool) {
	q.mu.Lock()
	items := q.submitted
	for next, found := q.awaited.Pop(); found; next, found = q.awaited.Pop() {
		next.room.Release()
		items = append(items, q.left(next))
	}
	q.submitted, q.queuedBytes, q.closed = nil, 0, closing
	q.mu.Unlock()
	finish(items, nil, ErrNotSent)
}

func finish(items []item, results [][]byte, err error) {
	for i, sent := range items {
		var result []byte
		if err == nil {
			result = results[i]
		}
		if sent.awaited != nil {
			sent.awaited.result = result
			sent.awaited.waiter.count(err)
		} else if sent.done != nil {
			sent.done(result, err)
		}
	}
}

// errPartlySent replaces ErrNotSent when a caller's earlier commands did leave.
var errPartlySent = errors.New("only some of the commands were sent")

// count notes the end of one of the waiter's commands.
func (w *waiter) count(err error) {
	if w.err == nil && err != nil {
		if w.err = err; w.anyLeft {
			w.err = errPartlySent
		}
	}
	w.anyLeft = true
	if w.missing--; w.missing == 0 {
		w.ready <- struct{}{}
	}
}
