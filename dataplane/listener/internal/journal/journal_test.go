package journal

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) (*Journal, *Contents) {
	t.Helper()
	j, contents, err := Open(dir, "billing", "me")
	must(t, err)
	return j, contents
}

// withWork returns an open journal that holds one delivery.
func withWork(t *testing.T) (dir string, j *Journal) {
	dir = filepath.Join(t.TempDir(), "journal")
	j, _ = open(t, dir)
	must(t, j.Store(nil, []*hookwheelv1.Offer{{Delivery: "a", Attempt: 1, Body: []byte(rand.Text())}}))
	return dir, j
}

func TestWorkResumesWhereItWas(t *testing.T) {
	dir, due := t.TempDir(), time.Unix(1_900_000_000, 0).UTC()
	j, _ := open(t, dir)
	offers := []*hookwheelv1.Offer{{Delivery: "failed", Attempt: 1}, {Delivery: "new", Attempt: 3}, {Delivery: "unreported", Attempt: 1}, {Delivery: "done", Attempt: 1}}
	must(t, j.Store(&hookwheelv1.ListenerSettings{Name: "billing"}, offers))
	reports := []*hookwheelv1.AttemptReport{
		{Delivery: "done", Attempt: 1}, {Delivery: "failed", Attempt: 1, NextAttemptTime: timestamppb.New(due)}, {Delivery: "unreported", Attempt: 1},
	}
	for _, report := range reports {
		must(t, j.Record(report))
	}
	must(t, j.Reported(reports[:2]))
	must(t, j.Close())

	again, got := open(t, dir)
	defer again.Close()
	pending := []Pending{{Attempt{"failed", 2}, due, proto.Size(offers[0])}, {Attempt{"new", 3}, time.Time{}, proto.Size(offers[1])}}
	if again.ID != j.ID || got.Settings.GetName() != "billing" || !reflect.DeepEqual(got.Pending, pending) || !reflect.DeepEqual(got.Unreported, []Attempt{{"unreported", 1}}) {
		t.Errorf("%s became %s, with %+v", j.ID, again.ID, got)
	}
}

func TestAJournalIsPrivateLockedAndNotForOthers(t *testing.T) {
	dir, j := withWork(t)
	refused := func(subject, why string) {
		t.Helper()
		if _, _, err := Open(dir, subject, "me"); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v, want %q", err, why)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "store")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is %v, %v", info, err)
	}
	refused("billing", "in use by another listener")
	must(t, j.Close())
	refused("shipping", "unfinished work for billing")

	j, _ = open(t, dir)
	must(t, j.write(pebble.Sync, func(b *batch) { b.set(versionKey, []byte("2")) }))
	must(t, j.Close())
	refused("billing", "upgrade Hookwheel")
}

func TestADamagedJournalIsSetAside(t *testing.T) {
	overwrite := func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			defer file.Close()
			_, err = file.WriteAt([]byte("damage"), 20)
		}
		return err
	}
	for name, c := range map[string]struct {
		files string
		harm  func(string) error
	}{
		"changed table": {"*.sst", overwrite}, "missing table": {"*.sst", os.Remove},
		"missing manifest": {"MANIFEST-*", os.Remove}, "missing marker": {"marker.manifest.*", os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			dir, j := withWork(t)
			must(t, j.Close())
			files, err := filepath.Glob(filepath.Join(dir, "store", c.files))
			must(t, err)
			for _, file := range files {
				must(t, c.harm(file))
			}
			j, contents := open(t, dir)
			defer j.Close()
			if kept, _ := os.ReadDir(j.SetAside); j.Damage == nil || len(kept) == 0 || len(contents.Pending) > 0 {
				t.Errorf("damage %v, %d files set aside, %+v", j.Damage, len(kept), contents)
			}
		})
	}
}

func TestTrimGivesBackTheSpaceOfFinishedWork(t *testing.T) {
	j, _ := open(t, t.TempDir())
	defer j.Close()
	body := make([]byte, memoryBytes)
	rand.Read(body)
	for n := range 3 {
		must(t, j.Store(nil, []*hookwheelv1.Offer{{Delivery: fmt.Sprint(n), Body: body}}))
	}
	must(t, j.db.Flush())
	for n := range 3 {
		must(t, j.Drop(fmt.Sprint(n)))
	}
	must(t, j.Trim(t.Context()))
	if used, err := j.db.EstimateDiskUsage([]byte{0}, []byte{0xff}); err != nil || used > memoryBytes/8 {
		t.Errorf("%d bytes are in use, %v", used, err)
	}
}
