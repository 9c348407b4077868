package raftlog

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// An entry is refused with a cause or survives encoding, and any commands survive it.
func FuzzEntry(f *testing.F) {
	const format = 7
	f.Add(encodeEntry(entryCommands, format, [][]byte{[]byte("ab"), {}, []byte("c")}))
	f.Add(encodeEntry(entryHash, format+1, nil))
	f.Add(appendNumbers(nil, entryVersion, 0, format, 1<<62))
	f.Add(appendNumbers(nil, entryVersion, 0, format, 2, 1<<63, 1<<63))
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip := func(kind entryKind, commands [][]byte) {
			gotKind, _, got, err := decodeEntry(encodeEntry(kind, format, commands), format)
			if err != nil || gotKind != kind || !slices.EqualFunc(got, commands, bytes.Equal) {
				t.Fatalf("%q came back as %q (error: %v)", commands, got, err)
			}
		}
		roundTrip(entryCommands, bytes.Split(data, []byte{0}))
		switch kind, _, commands, err := decodeEntry(data, format); {
		case cap(commands) > len(data):
			t.Fatalf("%d bytes made room for %d commands", len(data), cap(commands))
		case err == nil:
			roundTrip(kind, commands)
		case !errors.Is(err, errMalformed) && !errors.Is(err, ErrNewerFormat):
			t.Fatalf("refused without a cause: %v", err)
		}
	})
}

// A leader's message is refused or survives encoding, and commits nothing beyond its entries.
func FuzzAppend(f *testing.F) {
	encode := func(request *raft.AppendEntriesRequest) []byte { return bytes.Join(encodeAppend(request), nil)[1:] }
	f.Add(encode(&raft.AppendEntriesRequest{Term: 1}))
	f.Add(encode(&raft.AppendEntriesRequest{
		Term: 3, PrevLogEntry: 10, PrevLogTerm: 2, LeaderCommitIndex: 50,
		Entries: []*raft.Log{{Term: 2, Data: []byte("x"), AppendedAt: time.UnixMilli(1)}, {Term: 3, Type: raft.LogNoop}},
	}))
	f.Add(appendNumbers(nil, 1, 1, 1, 1, 1<<62))
	f.Fuzz(func(t *testing.T, message []byte) {
		request, err := decodeAppend(message, "leader")
		if err != nil {
			return
		}
		if count := len(request.Entries); count > len(message) || request.LeaderCommitIndex > request.PrevLogEntry+uint64(count) {
			t.Fatalf("%q was read as %+v", message, request)
		}
		if again, err := decodeAppend(encode(request), "leader"); err != nil || !reflect.DeepEqual(again, request) {
			t.Fatalf("%+v came back as %+v (error: %v)", request, again, err)
		}
	})
}
