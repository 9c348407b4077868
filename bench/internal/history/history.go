// Package history records what a fault run sent and received, and checks that
// record against Hookwheel's promises. The checks do no I/O.
package history

import (
	"bytes"
	"sync"
	"time"
)

// ID is the text of one of Hookwheel's ids. Being an array, millions of them
// cost the garbage collector nothing.
type ID [32]byte

// NewID copies an id's text.
func NewID[Text string | []byte](text Text) (id ID) {
	copy(id[:], text)
	return id
}

func (id ID) String() string { return string(bytes.TrimRight(id[:], "\x00")) }

// Span is a stretch of the run. All times count from the run's start.
type Span struct{ Start, End time.Duration }

func (s Span) contains(at time.Duration) bool { return at >= s.Start && at <= s.End }

// Submission is one request that carried an event.
type Submission struct {
	Span
	Event int
	Node  int
	// Status is 0 if there was no answer.
	Status  int
	EventID ID
	// Partition is the one that EventID names.
	Partition uint16
}

// Acknowledged reports whether the answer was a 2xx.
func (s Submission) Acknowledged() bool { return s.Status/100 == 2 }

// Arrival is one event of a request at the receiver.
type Arrival struct {
	Span
	// Event is -1 for a request that names no known event or endpoint.
	Event               int
	Endpoint            Endpoint
	EventID, DeliveryID ID
	Intact              bool
	// Taken is set if the receiver answered 200, and did not list the delivery as failed.
	Taken bool
	// BatchSize is 0 for a request that is not a batch.
	BatchSize uint16
}

// Minority is a span in which one node could not reach a majority.
type Minority struct {
	Span
	Node int
}

// Kill is a kill -9 of the bulk channel's leader.
type Kill struct {
	At time.Duration
	// FirstEvent is the first event made after the leader was gone.
	FirstEvent int
}

// KeyedEvent is an event with its Lane.Key.
type KeyedEvent struct{ Event, Key int }

// History is everything that a run observed from outside.
type History struct {
	// Events has each event's stream, by the event's number.
	Events []Stream
	// Keyed lists the events that have an ordering key.
	Keyed       []KeyedEvent
	Submissions []Submission
	Arrivals    []Arrival

	Minorities []Minority
	Kills      []Kill
	// Graceful spans are those in which no submission may fail.
	Graceful []Span
	// Lapses are the spans in which a change of leader excuses the limits.
	Lapses []Span
	// Released is when the pause and the limits began to be lifted.
	Released time.Duration
}

// Recorder builds a History. It is safe for concurrent use.
type Recorder struct {
	epoch time.Time

	mutex        sync.Mutex
	history      History
	acknowledged int
}

// NewRecorder starts the clock, with room for about that many events, so that
// growing the record does not stall the traffic.
func NewRecorder(events int) *Recorder {
	return &Recorder{epoch: time.Now(), history: History{
		Submissions: make([]Submission, 0, events*5/4), Arrivals: make([]Arrival, 0, events*5/2),
	}}
}

// Now is the time since the run's start.
func (r *Recorder) Now() time.Duration { return time.Since(r.epoch) }

// Update lets change add to the history.
func (r *Recorder) Update(change func(*History)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	change(&r.history)
}

// NewEvent numbers an event.
func (r *Recorder) NewEvent(lane Lane) (number int) {
	r.Update(func(h *History) {
		number = len(h.Events)
		if h.Events = append(h.Events, lane.Stream); lane.Key > 0 {
			h.Keyed = append(h.Keyed, KeyedEvent{number, lane.Key})
		}
	})
	return number
}

// Submitted records a submission.
func (r *Recorder) Submitted(submission Submission) {
	r.Update(func(h *History) {
		h.Submissions = append(h.Submissions, submission)
		if submission.Acknowledged() && h.Events[submission.Event] == Bulk {
			r.acknowledged++
		}
	})
}

// Arrived records an arrival.
func (r *Recorder) Arrived(arrival Arrival) {
	r.Update(func(h *History) { h.Arrivals = append(h.Arrivals, arrival) })
}

// BulkAcknowledged counts the bulk events acknowledged so far.
func (r *Recorder) BulkAcknowledged() (count int) {
	r.Update(func(*History) { count = r.acknowledged })
	return count
}

// History is the record so far. Later additions do not show in it.
func (r *Recorder) History() (snapshot History) {
	r.Update(func(h *History) { snapshot = *h })
	return snapshot
}
