package partition

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// Neighbors calls read with a Reader for about count keys that lie close together
// and are asked for in order. It steps from one to the next, where an ordinary
// Reader starts each search anew.
func (r Reader) Neighbors(count int, read func(Reader) error) error {
	const worthAnIterator = 8
	if count < worthAnIterator {
		return read(r)
	}
	iterator, err := r.Store.NewIter(nil)
	if err != nil {
		return err
	}
	return errors.Join(read(Reader{&stepper{r.Store, iterator}}), iterator.Close())
}

type stepper struct {
	pebble.Reader
	iterator *pebble.Iterator
}

// Get implements pebble.Reader. The value is valid until the next call.
func (s *stepper) Get(key []byte) ([]byte, io.Closer, error) {
	if !s.iterator.SeekGE(key) || !bytes.Equal(s.iterator.Key(), key) {
		return nil, nil, cmp.Or(s.iterator.Error(), pebble.ErrNotFound)
	}
	value, err := s.iterator.ValueAndErr()
	return value, io.NopCloser(nil), err
}
