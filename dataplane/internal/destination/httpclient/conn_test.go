package httpclient

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func TestSpoiledIdleConnectionCostsNoAttempt(t *testing.T) {
	pki := newAuthority()
	const stale = "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"
	for _, scheme := range []string{"http", "https"} {
		for name, spoil := range map[string]func(*peer){
			"closed":      func(p *peer) { p.Close() },
			"unasked 408": func(p *peer) { p.say(stale) },
		} {
			t.Run(scheme+" "+name, func(t *testing.T) {
				w := newWorld(t)
				var sockets []net.Conn
				w.wrap = func(conn net.Conn) net.Conn { sockets = append(sockets, conn); return conn }
				listener := w.listen()
				url := scheme + "://" + listener.Addr().String()
				if scheme == "https" {
					listener = tls.NewListener(listener, pki.serverConfig())
				}
				peers := make(chan *peer, 10)
				go serve(listener, func(p *peer) {
					for p.request() != "" {
						p.say(emptyOK)
						peers <- p
					}
				})
				a := w.attempt(target.Config{URL: url, RootCAs: pki.pem})
				for i := range 3 {
					w.expect(a, success)
					spoil(receive(t, peers))
					awaitReadable(t, sockets[i])
				}
				w.expectDials(3)
			})
		}
	}
}

func TestAnAnswerThatComesBeforeTheRequestIsRead(t *testing.T) {
	w := newWorld(t)
	w.wrap = func(conn net.Conn) net.Conn { awaitReadable(t, conn); return conn }
	url := w.rawReceiver(func(p *peer) {
		p.say("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n")
		_, _ = io.Copy(io.Discard, p.reader)
	})
	w.expect(w.attempt(target.Config{URL: url}), classStatus, "503")
}

// awaitReadable returns once the peer's data or hang-up has reached conn, and consumes nothing.
func awaitReadable(t *testing.T, conn net.Conn) {
	t.Helper()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool {
			_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
			return !errors.Is(err, syscall.EAGAIN)
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}
