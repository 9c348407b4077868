// Package backup takes a consistent cut of a running cluster, and writes and
// reads the file that holds it. It is not for use outside Hookwheel.
//
// A file is a signature and then frames. A frame is its kind (1 byte), the
// length of its body (4), a checksum (4), the body, and another checksum. Each
// checksum is the CRC-32C of all that comes before it but other checksums, so a
// length is checked before it is used, and a frame that is missing, repeated or
// moved is noticed. Numbers are big-endian.
//
//	'V'  the format's version (4 bytes); every version starts like this
//	'M'  the Manifest, as JSON
//	     for each group of the manifest:
//	'R'    any number of these: keys and values, each after its length as a uvarint
//	'G'    the end of the group
//	'E'  the end of the file
package backup

import (
	"errors"
	"hash"
	"hash/crc32"
	"time"
)

// Format is the version of the file that this binary writes.
const Format = 1

const signature = "HOOKWHEEL BACKUP"

const (
	versionFrame  = 'V'
	manifestFrame = 'M'
	recordsFrame  = 'R'
	groupEndFrame = 'G'
	endFrame      = 'E'

	frameHeaderBytes = 1 + 4
	// A frame of records ends with the first that takes it past fullFrameBytes.
	fullFrameBytes = 1 << 20
	maxFrameBytes  = 32 << 20
)

// Why a file is refused.
var (
	ErrForeign = errors.New("it is not a Hookwheel backup")
	ErrNewer   = errors.New("it was written by a newer version of Hookwheel")
	ErrCutOff  = errors.New("the backup is cut off")
	ErrDamaged = errors.New("the backup is damaged")
)

// Manifest says what a backup holds.
type Manifest struct {
	// Cluster is the id of the cluster that it was taken of.
	Cluster string `json:"cluster"`
	// Version is that of the node that took it.
	Version string `json:"version"`
	// Time is a moment up to which it holds everything.
	Time time.Time `json:"time"`
	// Groups are the catalog and then the partitions, by the id of their Raft group.
	Groups []Group `json:"groups"`
}

// Group says where in its log a group was cut, and its state's format.
type Group struct {
	Index  uint64 `json:"index"`
	Term   uint64 `json:"term"`
	Format uint64 `json:"format"`
}

// Partitions returns how many the cluster had.
func (m *Manifest) Partitions() int { return len(m.Groups) - 1 }

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }
