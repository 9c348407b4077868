package listener

import (
	"sync"

	"google.golang.org/protobuf/proto"
)

const (
	// maxCachedBytes is about the memory for offers, and again for reports.
	maxCachedBytes = 8 << 20
	// A decoded message, and each of its headers, takes about this much more than its encoding.
	messageOverhead = 1 << 10
	headerOverhead  = 128
)

// cache keeps what was just written to the journal until its first use, which
// saves reading it back. What does not fit is simply not kept.
type cache[Key comparable, Message proto.Message] struct {
	mu    sync.Mutex
	kept  map[Key]weighed[Message]
	bytes int
}

type weighed[Message proto.Message] struct {
	message Message
	bytes   int
}

// keep needs a key that is not in use.
func (c *cache[Key, Message]) keep(key Key, message Message, headers int) {
	bytes := proto.Size(message) + messageOverhead + headers*headerOverhead
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept == nil {
		c.kept = map[Key]weighed[Message]{}
	}
	if c.bytes+bytes <= maxCachedBytes {
		c.kept[key] = weighed[Message]{message, bytes}
		c.bytes += bytes
	}
}

func (c *cache[Key, Message]) remove(key Key) (_ Message, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept, found := c.kept[key]
	delete(c.kept, key)
	c.bytes -= kept.bytes
	return kept.message, found
}

// take returns a message that was kept, once, and otherwise reads it.
func (c *cache[Key, Message]) take(key Key, read func(Key) (Message, error)) (Message, error) {
	if message, found := c.remove(key); found {
		return message, nil
	}
	return read(key)
}
