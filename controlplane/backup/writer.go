package backup

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"io"
)

// writer writes a file, a frame to each call of out. Its first error sticks.
type writer struct {
	out      io.Writer
	checksum hash.Hash32
	records  []byte // for the next frame
	buffer   []byte
	err      error
}

func newWriter(out io.Writer, format uint32, manifest *Manifest) *writer {
	w := &writer{out: out, checksum: newChecksum()}
	w.add([]byte(signature))
	w.frame(versionFrame, binary.BigEndian.AppendUint32(nil, format))
	text, err := json.Marshal(manifest)
	if err != nil {
		w.err = err
	}
	w.frame(manifestFrame, text)
	return w
}

func (w *writer) record(key, value []byte) error {
	for _, field := range [...][]byte{key, value} {
		w.records = append(binary.AppendUvarint(w.records, uint64(len(field))), field...)
	}
	if len(w.records) >= fullFrameBytes {
		w.flushRecords()
	}
	return w.err
}

func (w *writer) flushRecords() {
	if len(w.records) > 0 {
		w.frame(recordsFrame, w.records)
		w.records = w.records[:0]
	}
}

func (w *writer) endGroup() {
	w.flushRecords()
	w.frame(groupEndFrame, nil)
}

func (w *writer) end() error {
	w.frame(endFrame, nil)
	return w.err
}

func (w *writer) frame(kind byte, body []byte) {
	if w.err == nil && len(body) > maxFrameBytes {
		w.err = fmt.Errorf("a frame would have %d bytes, and the limit is %d", len(body), maxFrameBytes)
	}
	if w.err != nil {
		return
	}
	for _, part := range [...][]byte{binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(body))), body} {
		w.add(part)
		w.buffer = w.checksum.Sum(w.buffer)
	}
	_, w.err = w.out.Write(w.buffer)
	w.buffer = w.buffer[:0]
}

func (w *writer) add(part []byte) {
	w.checksum.Write(part)
	w.buffer = append(w.buffer, part...)
}
