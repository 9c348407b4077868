// Package journal keeps a listener's work on disk, in a Pebble.
//
//	v                  the format's version
//	i                  the listener's id
//	e                  what the listener serves
//	s                  ListenerSettings
//	t                  when the last recorded attempt started
//	o delivery         Offer, until its last attempt is recorded
//	p delivery         the number and time of its next attempt, once one has failed
//	a delivery number  AttemptReport, until the server has it
//
// Whatever promises something is synced: an offer before it is confirmed, and an
// attempt before it is reported. Deletions are not, since repeating them is harmless.
package journal

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Format is the version of the keys and records.
const Format = 1

const (
	versionKey   = "v"
	idKey        = "i"
	subjectKey   = "e"
	settingsKey  = "s"
	lastStartKey = "t"
	offerKind    = "o"
	progressKind = "p"
	reportKind   = "a"

	memoryBytes = 4 << 20
)

// errNotOurs marks a journal that is sound, but not for this listener to use.
var errNotOurs = errors.New("choose another with --journal")

// Journal is safe for concurrent use.
type Journal struct {
	// ID names the listener for as long as the journal lasts.
	ID string
	// Damage is why an earlier journal could not be read, and SetAside where it is now.
	Damage   error
	SetAside string

	db        *pebble.DB
	lock      io.Closer
	untrimmed atomic.Int64 // Bytes written since the last Trim that did something.
}

// Open locks and reads the journal in dir, or makes one with an id that starts
// with owner. One that has work for another subject is refused.
func Open(dir, subject, owner string) (*Journal, *Contents, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, fmt.Errorf("cannot make the journal: %w", err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(dir, "lock"))
	if errors.As(err, new(*fs.PathError)) {
		return nil, nil, fmt.Errorf("cannot open the journal: %w", err)
	} else if err != nil {
		return nil, nil, fmt.Errorf("the journal %s is in use by another listener", dir)
	}
	j, store := &Journal{lock: lock}, filepath.Join(dir, "store")
	contents, err := j.open(store, subject, owner)
	if isDamage(err) {
		j.Damage = err
		if j.SetAside, err = setAside(store); err == nil {
			contents, err = j.open(store, subject, owner)
		}
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("cannot use the journal %s: %w", dir, err), lock.Close())
	}
	return j, contents, nil
}

// isDamage tells a journal that is wrong from a machine that cannot read it just now.
func isDamage(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	return err != nil && !errors.Is(err, errNotOurs) && (!fromSystem || errno == syscall.ENOENT)
}

func setAside(store string) (string, error) {
	aside := filepath.Join(filepath.Dir(store), "damaged-"+rand.Text()[:8])
	return aside, os.Rename(store, aside)
}

// quiet leaves only what Pebble says before it ends the process.
type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any)  {}
func (quiet) Errorf(string, ...any) {}

func (j *Journal) open(store, subject, owner string) (_ *Contents, err error) {
	if err := cmp.Or(os.MkdirAll(store, 0o700), os.Chmod(store, 0o700)); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(store)
	if err != nil {
		return nil, err
	}
	j.db, err = pebble.Open(store, &pebble.Options{
		ErrorIfNotExists: len(files) > 0,
		// From this version on, damage in the log is told from a write that was cut short.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		CacheSize:          memoryBytes,
		MemTableSize:       memoryBytes,
		Logger:             quiet{pebble.DefaultLogger},
		// The read that finds damage fails, which is enough. By default the process would end.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	})
	if err != nil {
		return nil, err
	}
	contents, err := j.adopt(subject, owner)
	if err != nil {
		_ = j.db.Close() // The first error says more.
	}
	return contents, err
}

func (j *Journal) adopt(subject, owner string) (*Contents, error) {
	stored := map[string]string{versionKey: strconv.Itoa(Format), idKey: fmt.Sprintf("%.64s/%.8s", owner, rand.Text()), subjectKey: subject}
	for key := range stored {
		err := j.get(key, func(value []byte) error { stored[key] = string(value); return nil })
		if err != nil && !errors.Is(err, pebble.ErrNotFound) {
			return nil, err
		}
	}
	if stored[versionKey] != strconv.Itoa(Format) {
		return nil, fmt.Errorf("it has format %.8s and this binary reads %d: upgrade Hookwheel, or %w", stored[versionKey], Format, errNotOurs)
	}
	contents, err := j.load()
	if err != nil {
		return nil, err
	}
	if stored[subjectKey] != subject && len(contents.Pending)+len(contents.Unreported) > 0 {
		return nil, fmt.Errorf("it holds unfinished work for %s: %w", stored[subjectKey], errNotOurs)
	}
	j.ID, stored[subjectKey] = stored[idKey], subject
	return contents, j.write(pebble.Sync, func(b *batch) {
		for key, value := range stored {
			b.set(key, []byte(value))
		}
	})
}

// Close releases the journal. It first writes the log out as a table, whose
// checksums cover its end too.
func (j *Journal) Close() error { return errors.Join(j.db.Flush(), j.db.Close(), j.lock.Close()) }
