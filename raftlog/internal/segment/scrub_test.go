package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

func allFiles(t *testing.T, fs vfs.FS) (content []byte) {
	t.Helper()
	names, err := fs.List(testDir)
	must(t, err)
	for _, name := range names {
		file, err := fs.Open(fs.PathJoin(testDir, name))
		must(t, err)
		data, err := io.ReadAll(file)
		must(t, errors.Join(err, file.Close()))
		content = append(content, data...)
	}
	return content
}

func TestADroppedEntryIsInNoFileAfterTwoScrubs(t *testing.T) {
	const groups = 3
	mark := func(group uint32, index uint64) []byte { return fmt.Appendf(nil, "<entry %d of %d>", index, group) }
	for seed := range uint64(20) {
		random, fs := rand.New(rand.NewPCG(seed, 0)), vfs.NewMem()
		s := open(t, fs)
		var dropped, droppedBefore [groups]uint64
		for range 12 {
			for range random.IntN(4) * random.IntN(30) {
				log := s.Group(random.Uint32N(groups))
				_, last, _ := log.Bounds()
				must(t, log.Append([]*raft.Log{{Index: last + 1, Term: 1, Data: bytes.Repeat(mark(log.group, last+1), 1+random.IntN(80))}}))
				if last > 1 && random.IntN(2) == 0 {
					must(t, log.DropBefore(last))
					dropped[log.group] = last - 1
				}
			}
			if random.IntN(6) == 0 {
				must(t, s.Close())
				s = open(t, fs)
				must(t, s.Scrub())
			}
			must(t, s.Scrub())
			content := allFiles(t, fs)
			for group := range uint32(groups) {
				for index := uint64(1); index <= droppedBefore[group]; index++ {
					if bytes.Contains(content, mark(group, index)) {
						t.Fatalf("seed %d: entry %d of group %d is still in a file", seed, index, group)
					}
				}
				_, last, _ := s.Group(group).Bounds()
				for index := dropped[group] + 1; index <= last; index++ {
					var entry raft.Log
					if err := s.Group(group).Read(index, &entry); err != nil || !bytes.HasPrefix(entry.Data, mark(group, index)) {
						t.Fatalf("seed %d: entry %d of group %d is lost: %v", seed, index, group, err)
					}
				}
			}
			droppedBefore = dropped
		}
	}
}

func TestScrubbingAQuietLogComesToRest(t *testing.T) {
	s := open(t, vfs.NewMem())
	fill(t, s.Group(1), 40)
	must(t, s.Group(1).DropBefore(40))
	for range 4 {
		must(t, s.Scrub())
	}
	before, _ := s.newest()
	must(t, errors.Join(s.Scrub(), s.Scrub()))
	if after, _ := s.newest(); after != before || len(s.segments) != 1 || len(s.spares) != 0 {
		t.Fatalf("the log went from segment %d to %d, and has %d segments and %d spares", before, after, len(s.segments), len(s.spares))
	}
}
