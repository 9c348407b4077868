package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"
)

// maxMessageBytes bounds a request and an answer.
const maxMessageBytes = 64 << 20

const (
	// A frame starts with its length, a Code, and the milliseconds for which
	// the caller will wait (0 for no limit).
	frameHeaderBytes = 4 + 1 + 4
	tlsRecordBytes   = 16 << 10
	// answerTimeout frees an answer that its caller has stopped reading.
	answerTimeout = time.Minute
)

// Code tells kinds of RemoteError apart.
type Code uint8

const (
	codeOK Code = iota
	// CodeFailed is the code of any error that a handler gives no other.
	CodeFailed
	// FirstServiceCode and those above it mean what a service wants them to.
	FirstServiceCode
)

// RemoteError is an error that the other node's handler returned.
type RemoteError struct {
	Code    Code
	Message string
}

func (e *RemoteError) Error() string { return e.Message }

// Conn is an authenticated connection to one service. It carries one request
// at a time, so a large message delays only its own caller.
type Conn struct {
	Peer    Peer
	Service Service

	raw    *socket
	tls    *tls.Conn
	writer *bufio.Writer
	header [frameHeaderBytes]byte
	// reused, unless it is nil, is where messages that fit are read to.
	reused []byte
}

func (n *Network) newConn(raw net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn) *Conn {
	buffered := &socket{Conn: raw, buffers: &n.buffers}
	secured := secure(buffered, n.tls)
	return &Conn{raw: buffered, tls: secured, writer: bufio.NewWriterSize(secured, tlsRecordBytes)}
}

// Close interrupts any call. It sends no TLS close alert, which could block.
func (c *Conn) Close() { _ = c.raw.Close() }

// ReuseBuffer has messages of up to size bytes read into one buffer, so that each is valid only until the next.
func (c *Conn) ReuseBuffer(size int) { c.reused = make([]byte, size) }

// Exchange sends the concatenation of parts and returns the answer. After any
// error but a *RemoteError the connection is closed.
func (c *Conn) Exchange(ctx context.Context, parts ...[]byte) ([]byte, error) {
	var timeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), time.Millisecond)
	}
	stop := context.AfterFunc(ctx, c.Close)
	var answer frame
	err := c.write(codeOK, timeout, parts...)
	if err == nil {
		answer, err = c.read()
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	if answer.code != codeOK {
		return nil, &RemoteError{Code: answer.code, Message: string(answer.body)}
	}
	return answer.body, nil
}

// Answer serves requests until the connection ends. The handler owns its
// request, and its context ends with ctx or with the caller's deadline.
func (c *Conn) Answer(ctx context.Context, handler func(ctx context.Context, request []byte) ([]byte, error)) {
	defer context.AfterFunc(ctx, c.Close)()
	for {
		request, err := c.read()
		if err != nil {
			return
		}
		answer := request.handle(ctx, handler)
		if ctx.Err() != nil {
			return
		}
		_ = c.raw.SetWriteDeadline(time.Now().Add(answerTimeout))
		if c.write(answer.code, 0, answer.body) != nil {
			return
		}
	}
}

type frame struct {
	code    Code
	timeout time.Duration
	body    []byte
}

func (f frame) handle(ctx context.Context, handler func(context.Context, []byte) ([]byte, error)) frame {
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	body, err := handler(ctx, f.body)
	if err == nil {
		err = CheckSize(len(body))
	}
	if err == nil {
		return frame{body: body}
	}
	code := CodeFailed
	if remote, ok := errors.AsType[*RemoteError](err); ok {
		code = remote.Code
	}
	return frame{code: code, body: []byte(err.Error())}
}

// CheckSize refuses a message that is too large to travel.
func CheckSize(bytes int) error {
	if bytes > maxMessageBytes {
		return fmt.Errorf("a message of %d bytes is over the limit of %d between nodes", bytes, maxMessageBytes)
	}
	return nil
}

func totalSize(parts [][]byte) (bytes int) {
	for _, part := range parts {
		bytes += len(part)
	}
	return bytes
}

func (c *Conn) write(code Code, timeout time.Duration, parts ...[]byte) error {
	size := totalSize(parts)
	// Before its handshake is over, TLS waits for answers to what it writes.
	if frameHeaderBytes+size > tlsRecordBytes && c.tls.Handshake() == nil {
		c.raw.bufferWrites()
	}
	header := binary.BigEndian.AppendUint32(c.header[:0], uint32(size))
	header = append(header, byte(code))
	// The timeout is rounded up, so that the caller gives up before its handler does.
	header = binary.BigEndian.AppendUint32(header, uint32(min(math.Ceil(timeout.Seconds()*1000), math.MaxUint32)))
	_, _ = c.writer.Write(header) // Flush repeats the first error.
	for _, part := range parts {
		_, _ = c.writer.Write(part)
	}
	return cmp.Or(c.writer.Flush(), c.raw.flush())
}

func (c *Conn) read() (frame, error) {
	if _, err := io.ReadFull(c.tls, c.header[:]); err != nil {
		return frame{}, err
	}
	size := int(binary.BigEndian.Uint32(c.header[:]))
	if err := CheckSize(size); err != nil {
		return frame{}, err
	}
	f := frame{
		code:    Code(c.header[4]),
		timeout: time.Duration(binary.BigEndian.Uint32(c.header[5:])) * time.Millisecond,
	}
	if c.reused != nil && size <= len(c.reused) {
		f.body = c.reused[:size]
	} else {
		f.body = make([]byte, size)
	}
	if size > tlsRecordBytes {
		c.raw.startReadingAhead()
		defer c.raw.stopReadingAhead()
	}
	_, err := io.ReadFull(c.tls, f.body)
	return f, err
}
