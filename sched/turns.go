package sched

// Turn is a place in a [Turns] queue. Its owner embeds it, so joining and
// leaving never allocate. It must not be copied while it waits.
type Turn[T any] struct {
	Value T

	queue          *Turns[T]
	previous, next *Turn[T]
}

// Turns is a first-in, first-out queue whose members can leave from anywhere
// in constant time. Popping a member and joining it again gives round-robin
// service. The zero value is empty; it must not be copied while in use.
type Turns[T any] struct {
	first, last *Turn[T]
	length      int
}

// Join puts turn at the back, taking it out of any other queue. A turn that is
// already in this queue keeps its place.
func (q *Turns[T]) Join(turn *Turn[T]) {
	if turn.queue == q {
		return
	}
	turn.Leave()
	turn.queue, turn.previous = q, q.last
	if q.last == nil {
		q.first = turn
	} else {
		q.last.next = turn
	}
	q.last = turn
	q.length++
}

// Pop removes the member that has waited longest and returns its value.
func (q *Turns[T]) Pop() (value T, ok bool) {
	turn := q.first
	if turn == nil {
		return value, false
	}
	turn.Leave()
	return turn.Value, true
}

// Len returns the number of members.
func (q *Turns[T]) Len() int { return q.length }

// Waiting reports whether the turn is in a queue.
func (t *Turn[T]) Waiting() bool { return t.queue != nil }

// Leave takes the turn out of its queue, if it is in one.
func (t *Turn[T]) Leave() {
	q := t.queue
	if q == nil {
		return
	}
	if t.previous == nil {
		q.first = t.next
	} else {
		t.previous.next = t.next
	}
	if t.next == nil {
		q.last = t.previous
	} else {
		t.next.previous = t.previous
	}
	q.length--
	t.queue, t.previous, t.next = nil, nil, nil
}
