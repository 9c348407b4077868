package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/hashicorp/raft"
)

// Version is that of the format. All numbers in it are big-endian.
const Version = 1

// VersionError reports a file that a newer binary wrote.
type VersionError struct{ Found uint32 }

func (e VersionError) Error() string {
	return fmt.Sprintf("the format is %d, not %d", e.Found, Version)
}

// checksum is CRC-32C, which processors compute in hardware.
func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// A label is a magic word, the version, three numbers and a checksum. One starts
// each segment, and one is the whole of the tail file.
const (
	labelBytes   = 4 + 4 + 3*8 + crc32.Size
	segmentMagic = "HWLS" // its number, its salt, and where the one before it ends
	tailMagic    = "HWLT" // the oldest segment, the newest, and how much of that is synced
)

var (
	errLabel  = errors.New("its header is missing or has a wrong checksum")
	errRecord = errors.New("a record is missing or has a wrong checksum")
)

func encodeLabel(magic string, numbers [3]uint64) []byte {
	label := binary.BigEndian.AppendUint32(append(make([]byte, 0, labelBytes), magic...), Version)
	for _, number := range numbers {
		label = binary.BigEndian.AppendUint64(label, number)
	}
	return binary.BigEndian.AppendUint32(label, checksum(label))
}

func decodeLabel(magic string, label []byte) (numbers [3]uint64, err error) {
	const summed = labelBytes - crc32.Size
	if len(label) < labelBytes || string(label[:4]) != magic || checksum(label[:summed]) != binary.BigEndian.Uint32(label[summed:]) {
		return numbers, errLabel
	}
	if version := binary.BigEndian.Uint32(label[4:]); version != Version {
		return numbers, VersionError{version}
	}
	for i := range numbers {
		numbers[i] = binary.BigEndian.Uint64(label[8+8*i:])
	}
	return numbers, nil
}

type kind uint8

const (
	kindEntry      kind = iota + 1 // a new entry, or a copy that takes an older one's place
	kindDropBefore                 // ends the group's entries before the index
	kindDropFrom                   // ends those from the index on
)

// record is one change to a group's log. A drop has only an index in its entry.
type record struct {
	kind  kind
	group uint32
	entry raft.Log
}

// Where a record's fields are. Its data follows them.
const (
	// The salt is drawn anew for each use of a file. So neither a record from an
	// earlier use, nor a body that imitates one, can pass for a record.
	saltAt     = 0
	checksumAt = 8 // of all that follows
	sizeAt     = 12
	syncedAt   = 16 // how much of the segment was synced when this was written
	groupAt    = 20
	kindAt     = 24
	typeAt     = 25
	indexAt    = 26
	termAt     = 34
	timeAt     = 42
	dataAt     = 50
)

func (r *record) size() int { return dataAt + len(r.entry.Data) }

func (r *record) appendTo(dst []byte, salt uint64, synced int) []byte {
	var fields [dataAt]byte
	binary.BigEndian.PutUint64(fields[saltAt:], salt)
	binary.BigEndian.PutUint32(fields[sizeAt:], uint32(r.size()))
	binary.BigEndian.PutUint32(fields[syncedAt:], uint32(synced))
	binary.BigEndian.PutUint32(fields[groupAt:], r.group)
	fields[kindAt], fields[typeAt] = byte(r.kind), byte(r.entry.Type)
	binary.BigEndian.PutUint64(fields[indexAt:], r.entry.Index)
	binary.BigEndian.PutUint64(fields[termAt:], r.entry.Term)
	binary.BigEndian.PutUint64(fields[timeAt:], uint64(r.entry.AppendedAt.UnixMilli()))
	start := len(dst)
	dst = append(append(dst, fields[:]...), r.entry.Data...)
	binary.BigEndian.PutUint32(dst[start+checksumAt:], checksum(dst[start+sizeAt:]))
	return dst
}

// decodeRecord reads the record at the start of data, and points into it.
func decodeRecord(data []byte, salt uint64) (r record, synced int, err error) {
	if len(data) < dataAt || binary.BigEndian.Uint64(data[saltAt:]) != salt {
		return r, 0, errRecord
	}
	size := int64(binary.BigEndian.Uint32(data[sizeAt:]))
	if size < dataAt || size > int64(len(data)) || checksum(data[sizeAt:size]) != binary.BigEndian.Uint32(data[checksumAt:]) {
		return r, 0, errRecord
	}
	if r.kind = kind(data[kindAt]); r.kind < kindEntry || r.kind > kindDropFrom {
		return r, 0, errRecord
	}
	r.group = binary.BigEndian.Uint32(data[groupAt:])
	r.entry = raft.Log{
		Index:      binary.BigEndian.Uint64(data[indexAt:]),
		Term:       binary.BigEndian.Uint64(data[termAt:]),
		Type:       raft.LogType(data[typeAt]),
		Data:       data[dataAt:size:size],
		AppendedAt: time.UnixMilli(int64(binary.BigEndian.Uint64(data[timeAt:]))),
	}
	return r, int(binary.BigEndian.Uint32(data[syncedAt:])), nil
}
