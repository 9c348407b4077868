package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/time/rate"
)

// OpenPebble opens the store in dir, adding to options what all stores share.
func (d *Disk) OpenPebble(dir string, options *pebble.Options) (*pebble.DB, error) {
	reporter := &pebbleReporter{disk: d, dir: dir, logging: rate.Sometimes{Interval: time.Second}}
	options.FS = storeFS{d.FS, d}
	// The version is named here because raising it cannot be undone. It also lets Pebble tell a damaged
	// write-ahead log from a torn one.
	options.FormatMajorVersion = pebble.FormatValueSeparation
	options.Logger = reporter
	options.AddEventListener(pebble.EventListener{
		BackgroundError: reporter.backgroundError,
		DataCorruption:  func(info pebble.DataCorruptionInfo) { d.config.Fail(Damaged(info.Path, info.Details)) },
	})
	options.AddEventListener(d.checkRewrites(dir))
	// This is the usual scheduler without its ticker, which wakes ten times a second to see whether the limit on
	// compactions has risen. Here the limit is always one.
	options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	// Reads here are of queues and of recent history; compacting for their sake
	// would only rewrite data.
	options.Experimental.ReadSamplingMultiplier = -1
	db, err := pebble.Open(dir, options)
	switch {
	case err == nil:
		return db, nil
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM):
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	default:
		return nil, Damaged(dir, err)
	}
}

// pebbleReporter takes one store's messages to the node's log.
type pebbleReporter struct {
	disk    *Disk
	dir     string
	logging rate.Sometimes
}

func (r *pebbleReporter) Infof(format string, args ...any) {
	r.disk.config.Logger.Debug("store message", "dir", r.dir, "text", fmt.Sprintf(format, args...))
}

func (r *pebbleReporter) Errorf(format string, args ...any) {
	r.backgroundError(fmt.Errorf(format, args...))
}

// Fatalf must not return: Pebble would report the failed write as a success.
func (r *pebbleReporter) Fatalf(format string, args ...any) {
	r.disk.Halt(fmt.Errorf("the store in %s cannot go on: %s. Check the disk, then start the node again",
		r.dir, fmt.Sprintf(format, args...)))
}

func (r *pebbleReporter) backgroundError(err error) {
	if pebble.IsCorruptionError(err) {
		r.disk.config.Fail(Damaged(r.dir, err))
		return
	}
	r.logging.Do(func() {
		r.disk.config.Logger.Error("store error", "dir", r.dir, "error", err.Error()) // As a value it prints a stack trace.
	})
}
