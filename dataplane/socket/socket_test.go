package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a connection whose buffers fill soon.
func connect(t *testing.T) (near, far *Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	accepted, err := Listener{listener}.Accept()
	must(t, err)
	near, far = Wrap(dialed).(*Conn), accepted.(*Conn)
	for _, end := range []*Conn{near, far} {
		must(t, errors.Join(end.SetDeadline(time.Now().Add(time.Minute)), end.SetWriteBuffer(64<<10)))
		t.Cleanup(func() { end.Close() })
	}
	return near, far
}

func TestRequestsAndAnswersOfAnySizeArriveWhole(t *testing.T) {
	near, far := connect(t)
	random := rand.NewChaCha8([32]byte{})
	for _, size := range [][2]int{{1, 0}, {300, 1000}, {300, maxCallBytes - 300}, {maxCallBytes - 1, 1}, {300, maxCallBytes}, {300, 3 << 20}} {
		request := make([]byte, size[0]+size[1])
		_, _ = random.Read(request)
		echoed := make(chan error, 1)
		go func() {
			received := make([]byte, len(request))
			_, err := io.ReadFull(far, received)
			if err == nil {
				_, err = far.Write(received)
			}
			echoed <- err
		}()
		must(t, near.WriteRequest(request[:size[0]], request[size[0]:]))
		answer := make([]byte, len(request))
		_, err := io.ReadFull(near, answer)
		must(t, errors.Join(err, <-echoed))
		if !bytes.Equal(answer, request) {
			t.Errorf("a head of %d bytes and a body of %d came back changed", size[0], size[1])
		}
	}
}

func TestARequestIsNotWrittenToAConnectionThatHasSpoken(t *testing.T) {
	near, far := connect(t)
	_, err := far.Write([]byte("ab"))
	must(t, err)
	_, err = near.Read(make([]byte, 1))
	must(t, errors.Join(err, far.CloseWrite()))
	if err := near.WriteRequest([]byte("head"), nil); !errors.Is(err, ErrNotQuiet) {
		t.Fatalf("got %v", err)
	}
	near.Close()
	if got, _ := io.ReadAll(far); len(got) > 0 {
		t.Errorf("%q was written", got)
	}
}

func TestReadNowNeverWaits(t *testing.T) {
	near, far := connect(t)
	buffer := make([]byte, 1)
	if n, err := near.ReadNow(buffer); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("with nothing to read: %d, %v", n, err)
	}
	_, err := far.Write([]byte("ab"))
	must(t, err)
	_, err = near.Read(buffer)
	must(t, errors.Join(err, near.SetDeadline(time.Now())))
	if n, err := near.ReadNow(buffer); n != 1 || err != nil || buffer[0] != 'b' {
		t.Errorf("with a byte to read, past the deadline: %d, %v, %q", n, err, buffer)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	buffer := make([]byte, 1)
	reset := func(_, far *Conn) {
		_ = far.SetLinger(0)
		far.Close()
	}
	for name, c := range map[string]struct {
		spoil func(near, far *Conn)
		want  error
	}{
		"a timeout": {func(near, _ *Conn) { _ = near.SetDeadline(time.Now().Add(10 * time.Millisecond)) }, os.ErrDeadlineExceeded},
		"a close":   {func(near, _ *Conn) { time.AfterFunc(10*time.Millisecond, func() { near.Close() }) }, net.ErrClosed},
		"a reset":   {reset, syscall.ECONNRESET},
	} {
		for operation, try := range map[string]func(*Conn) error{
			"read": func(near *Conn) error { _, err := near.Read(buffer); return err },
			"write": func(near *Conn) (err error) {
				for err == nil {
					_, err = near.Write(make([]byte, 1<<20))
				}
				return err
			},
			"": func(near *Conn) error {
				if err := near.WriteRequest([]byte("head"), []byte("body")); err != nil && !errors.Is(err, ErrNotQuiet) {
					return err
				}
				_, err := near.Write([]byte("more"))
				if err != nil {
					return err
				}
				_, err = near.Read(buffer)
				return err
			},
		} {
			near, far := connect(t)
			c.spoil(near, far)
			err := try(near)
			failure, ok := errors.AsType[*net.OpError](err)
			if !ok || !strings.HasPrefix(err.Error(), operation) || strings.Contains(err.Error(), "raw") ||
				!errors.Is(err, c.want) && !errors.Is(err, syscall.EPIPE) || failure.Timeout() != errors.Is(c.want, os.ErrDeadlineExceeded) {
				t.Errorf("%s after %s: %v", operation, name, err)
			}
		}
	}
	near, far := connect(t)
	far.Close()
	if n, err := near.Read(buffer); n != 0 || err != io.EOF { //nolint:errorlint // Readers compare it so.
		t.Errorf("at the end: %d, %v", n, err)
	}
}
