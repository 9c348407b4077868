package loud

import (
	"bufio"
	"io"
	"net"
	"sync"

	"github.com/valyala/fasthttp"
)

// receiver serves one connection from the node, which is closed when it returns.
type receiver func(net.Conn)

// listen serves a loopback address until the process ends, and returns its URL.
func listen(addr string, receive receiver) (url string, err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return // It shows as a neighbour that was not loud.
			}
			go func() {
				defer connection.Close()
				receive(connection)
			}()
		}
	}()
	return "http://" + listener.Addr().String(), nil
}

// hang reads a request and never answers.
func (n *neighbour) hang(connection net.Conn) {
	n.hold(func() {
		buffer := make([]byte, 2<<10)
		for err := error(nil); err == nil; {
			_, err = connection.Read(buffer)
		}
	})
}

// answer discards each request's body, and responds with 200.
func (n *neighbour) answer(connection net.Conn) {
	reader, response := bufio.NewReader(connection), []byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	var header fasthttp.RequestHeader
	for header.Read(reader) == nil && discard(reader, header.ContentLength()) == nil {
		n.count(func(noise *Noise) {
			noise.Arrivals++
			noise.ArrivedBytes += int64(header.ContentLength())
		})
		if _, err := connection.Write(response); err != nil {
			return
		}
	}
}

type scratch [64 << 10]byte

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// discard skips bytes in larger reads than io.Discard makes.
func discard(reader io.Reader, size int) error {
	buffer := scratches.Get().(*scratch)
	defer scratches.Put(buffer)
	for ; size > 0; size -= len(buffer) {
		if _, err := io.ReadFull(reader, buffer[:min(size, len(buffer))]); err != nil {
			return err
		}
	}
	return nil
}
