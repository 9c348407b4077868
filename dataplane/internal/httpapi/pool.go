package httpapi

import (
	"math/bits"
	"slices"
	"sync"
	"weak"
)

const (
	smallestBuffer = 1 << 10
	// Up to this size, buffers come in powers of two; beyond, in its multiples.
	largeStepBits = 21
	largeStep     = 1 << largeStepBits
)

// pool reuses body buffers. It points to large ones only weakly: a burst of uploads
// makes no garbage, and the next collection frees whatever is not in use.
type pool struct {
	small [largeStepBits + 1]sync.Pool // of *[]byte, by power of two

	mu    sync.Mutex
	large []weak.Pointer[[]byte]
}

// capacityFor returns the size of the buffer for a body.
func capacityFor(size int) int {
	if size > largeStep {
		return (size + largeStep - 1) / largeStep * largeStep
	}
	return max(1<<bits.Len(uint(size-1)), smallestBuffer)
}

// get returns an empty buffer, for a capacity that capacityFor gave.
func (p *pool) get(capacity int) *[]byte {
	var spare *[]byte
	if capacity > largeStep {
		spare = p.getLarge(capacity)
	} else {
		spare, _ = p.small[bits.TrailingZeros(uint(capacity))].Get().(*[]byte)
	}
	if spare == nil {
		spare = new(make([]byte, 0, capacity))
	}
	return spare
}

func (p *pool) getLarge(capacity int) (found *[]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.large = slices.DeleteFunc(p.large, func(pointer weak.Pointer[[]byte]) bool {
		spare := pointer.Value()
		if spare != nil && found == nil && cap(*spare) == capacity {
			found = spare
			return true
		}
		return spare == nil
	})
	return found
}

func (p *pool) put(spare *[]byte) {
	if cap(*spare) <= largeStep {
		p.small[bits.TrailingZeros(uint(cap(*spare)))].Put(spare)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.large = append(p.large, weak.Make(spare))
}
