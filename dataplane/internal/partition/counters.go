package partition

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// ScanCounters visits every key from start up to but not including end. It is
// for keys that each commit writes again: Scan would step through all of their
// old versions, and this jumps over them. Its arguments are valid only during the call.
func (r Reader) ScanCounters(start, end []byte, visit func(key, value []byte) error) (err error) {
	iterator, err := r.Store.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iterator.Close()) }()
	for valid := iterator.First(); valid; valid = iterator.NextPrefix() {
		value, err := iterator.ValueAndErr()
		if err == nil {
			err = visit(iterator.Key(), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
