package history

// Stream is one kind of traffic, with a channel of its own.
type Stream uint8

// The streams.
const (
	// Bulk events have no key, are submitted once, and fan out across partitions.
	Bulk Stream = iota
	// Racing events are submitted to several nodes at once, under one key.
	Racing
	// Failing events die at one endpoint and fail over to another.
	Failing
	// Ordered events are submitted one after another to a FIFO endpoint.
	Ordered
	// Paused events go to an endpoint that is paused until the faults are over.
	Paused
	// Narrow events go to an endpoint with a concurrency limit.
	Narrow
	// Paced events go to an endpoint with a rate limit.
	Paced
	// Batched events go to an endpoint that takes batches. This stream and those after it use
	// what only a cluster at version 2 has.
	Batched
	// BatchedOrdered events are Ordered ones that go in batches.
	BatchedOrdered
	// SpreadKeyed events are Racing ones on a spread channel. One endpoint takes batches, and the other has a concurrency limit.
	SpreadKeyed
	// SpreadOrdered events have ordering keys on a spread channel, and go in batches.
	SpreadOrdered
	// LateKeyed and LateOrdered events are like the last two, but go singly. Their channels are
	// spread in the middle of the run, and their recent events are submitted again.
	LateKeyed
	LateOrdered
	// Streams is the number of streams.
	Streams
)

func (s Stream) String() string {
	return [...]string{
		"bulk", "racing", "failing", "ordered", "paused", "narrow", "paced",
		"batched", "batched-ordered", "spread-keyed", "spread-ordered", "late-keyed", "late-ordered",
	}[s]
}

// InOrder reports whether each of the stream's lanes must arrive in order.
func (s Stream) InOrder() bool {
	return s == Ordered || s == BatchedOrdered || s == SpreadOrdered || s == LateOrdered
}

// Races reports whether one key is submitted several times even when nothing fails.
func (s Stream) Races() bool { return s == Racing || s == SpreadKeyed || s.Late() }

// Spreads reports whether the stream's channel is spread by the end of a run.
func (s Stream) Spreads() bool { return s == SpreadKeyed || s == SpreadOrdered || s.Late() }

// Late reports whether the stream's channel is spread only in the middle of a run.
func (s Stream) Late() bool { return s == LateKeyed || s == LateOrdered }

// Lane is a stream's events with one ordering key, or at Key 0 with none.
type Lane struct {
	Stream Stream
	Key    int
}

// Endpoint is one recipient.
type Endpoint uint8

// The endpoints.
const (
	BulkNear Endpoint = iota
	BulkFar
	RacingEndpoint
	Primary
	Backup
	OrderedEndpoint
	PausedEndpoint
	NarrowEndpoint
	PacedEndpoint
	BatchedEndpoint
	BatchedOrderedEndpoint
	SpreadBatched
	SpreadNarrow
	SpreadOrderedEndpoint
	LateKeyedEndpoint
	LateOrderedEndpoint
	// Endpoints is the number of endpoints.
	Endpoints
)

func (e Endpoint) String() string {
	return [...]string{
		"bulk-near", "bulk-far", "racing", "primary", "backup", "ordered", "paused", "narrow", "paced",
		"batched", "batched-ordered", "spread-batched", "spread-narrow", "spread-ordered", "late-keyed", "late-ordered",
	}[e]
}

// Stream is the only stream whose events may reach the endpoint.
func (e Endpoint) Stream() Stream {
	return [...]Stream{
		Bulk, Bulk, Racing, Failing, Failing, Ordered, Paused, Narrow, Paced,
		Batched, BatchedOrdered, SpreadKeyed, SpreadKeyed, SpreadOrdered, LateKeyed, LateOrdered,
	}[e]
}

// Batches reports whether the endpoint takes batches by the end of a run.
func (e Endpoint) Batches() bool {
	return e == BatchedEndpoint || e == BatchedOrderedEndpoint || e == SpreadBatched || e == SpreadOrderedEndpoint
}

// Narrow reports whether the endpoint has a concurrency limit.
func (e Endpoint) Narrow() bool { return e == NarrowEndpoint || e == SpreadNarrow }
