package listener

import (
	"sync"

	"google.golang.org/protobuf/proto"
)

const (
	// mostAtHand is about the memory for offers, and again for reports.
	mostAtHand = 8 << 20
	// A decoded message, and each of its headers, takes about this much more than its encoding.
	messageOverhead = 1 << 10
	headerOverhead  = 128
)

// atHand keeps what was just written to the journal until its first use, which
// saves reading it back. What does not fit is simply not kept.
type atHand[Key comparable, Message proto.Message] struct {
	mu    sync.Mutex
	kept  map[Key]weighed[Message]
	bytes int
}

type weighed[Message proto.Message] struct {
	message Message
	bytes   int
}

// keep needs a key that is not in use.
func (a *atHand[Key, Message]) keep(key Key, message Message, headers int) {
	bytes := proto.Size(message) + messageOverhead + headers*headerOverhead
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.kept == nil {
		a.kept = map[Key]weighed[Message]{}
	}
	if a.bytes+bytes <= mostAtHand {
		a.kept[key] = weighed[Message]{message, bytes}
		a.bytes += bytes
	}
}

func (a *atHand[Key, Message]) remove(key Key) (_ Message, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	kept, found := a.kept[key]
	delete(a.kept, key)
	a.bytes -= kept.bytes
	return kept.message, found
}

// take returns a message that was kept, once, and otherwise reads it.
func (a *atHand[Key, Message]) take(key Key, read func(Key) (Message, error)) (Message, error) {
	if message, found := a.remove(key); found {
		return message, nil
	}
	return read(key)
}
