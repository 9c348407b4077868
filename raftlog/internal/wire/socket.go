package wire

import (
	"bufio"
	"net"
	"sync"
)

const socketBufferBytes = 256 << 10

// socketBuffers lends buffers for the length of one message, so that the many
// connections that are idle have none.
type socketBuffers struct{ readers, writers sync.Pool }

// socket is the connection under TLS, which by itself makes a system call for
// each record. During a message of several records, socket buffers them.
type socket struct {
	net.Conn
	buffers *socketBuffers
	reader  *bufio.Reader
	writer  *bufio.Writer
}

func (s *socket) Read(data []byte) (int, error) {
	if s.reader != nil {
		return s.reader.Read(data)
	}
	return s.Conn.Read(data)
}

func (s *socket) Write(data []byte) (int, error) {
	if s.writer != nil {
		return s.writer.Write(data)
	}
	return s.Conn.Write(data)
}

func (s *socket) startReadingAhead() {
	if s.reader != nil {
		return
	}
	if s.reader, _ = s.buffers.readers.Get().(*bufio.Reader); s.reader == nil {
		s.reader = bufio.NewReaderSize(nil, socketBufferBytes)
	}
	s.reader.Reset(s.Conn)
}

// stopReadingAhead keeps the buffer if it holds the start of another message.
func (s *socket) stopReadingAhead() {
	if s.reader.Buffered() == 0 {
		s.buffers.readers.Put(s.reader)
		s.reader = nil
	}
}

// bufferWrites gathers what is written until flush.
func (s *socket) bufferWrites() {
	if s.writer, _ = s.buffers.writers.Get().(*bufio.Writer); s.writer == nil {
		s.writer = bufio.NewWriterSize(nil, socketBufferBytes)
	}
	s.writer.Reset(s.Conn)
}

func (s *socket) flush() error {
	if s.writer == nil {
		return nil
	}
	err := s.writer.Flush()
	s.buffers.writers.Put(s.writer)
	s.writer = nil
	return err
}
