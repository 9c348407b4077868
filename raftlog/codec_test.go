package raftlog

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

// The bytes are a stored format.
func TestEntryFormat(t *testing.T) {
	commands := [][]byte{[]byte("ab"), {}, []byte("c")}
	entry := encodeEntry(entryCommands, 7, commands)
	if want := "\x01\x00\x07\x03\x02\x00\x01abc"; string(entry) != want {
		t.Fatalf("encodeEntry = %q, want %q", entry, want)
	}
	_, _, decoded, err := decodeEntry(entry, 7)
	if err != nil || !slices.EqualFunc(decoded, commands, bytes.Equal) {
		t.Fatalf("decodeEntry = %q, %v", decoded, err)
	}
	if cap(decoded[0]) != 2 {
		t.Error("appending to a command would overwrite the next")
	}
	for size := range entry {
		if _, _, _, err := decodeEntry(entry[:size], 7); !errors.Is(err, errMalformed) {
			t.Errorf("the first %d bytes: %v", size, err)
		}
	}
	for _, newer := range []string{"\x02\x00\x07\x00", "\x01\x09\x07\x00", "\x01\x00\x08\x00"} {
		if _, _, _, err := decodeEntry([]byte(newer), 7); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%q: %v", newer, err)
		}
	}
}

func TestAppendCommitsNoFurtherThanItsEntries(t *testing.T) {
	message := bytes.Join(encodeAppend(&raft.AppendEntriesRequest{
		Term: 3, PrevLogEntry: 10, PrevLogTerm: 2, LeaderCommitIndex: 50,
		Entries: []*raft.Log{{Index: 11, Term: 2, Data: []byte("x")}, {Index: 12, Term: 3, Type: raft.LogNoop}},
	}), nil)[1:]
	request, err := decodeAppend(message, "leader")
	if err != nil || request.LeaderCommitIndex != 12 || string(request.ID) != "leader" {
		t.Fatalf("decodeAppend = %+v, %v", request, err)
	}
	if last := request.Entries[1]; string(request.Entries[0].Data) != "x" || last.Index != 12 || last.Term != 3 || last.Type != raft.LogNoop {
		t.Errorf("entries = %+v, %+v", request.Entries[0], last)
	}
	for size := range message {
		if _, err := decodeAppend(message[:size], "leader"); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}
