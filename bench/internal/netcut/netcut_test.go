package netcut

import (
	"net"
	"os"
	"testing"
	"time"
)

// link connects this process, as node a, to node b through b's proxy.
func link(t *testing.T) (network *Network, a, b net.Conn) {
	t.Helper()
	if err := Check(); err != nil {
		t.Skip(err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	network = &Network{pids: map[string]func() int{"a": os.Getpid}}
	t.Cleanup(network.Close)
	proxy, err := network.Add("b", listener.Addr().String(), func() int { return -1 })
	must(err)
	a, err = net.Dial("tcp", proxy)
	must(err)
	b, err = listener.Accept()
	must(err)
	t.Cleanup(func() { a.Close(); b.Close() })
	return network, a, b
}

func arrives(conn net.Conn, within time.Duration) bool {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func TestACutBlocksOnlyItsFlowsUntilHealed(t *testing.T) {
	for _, blocked := range []Flow{{From: "a", To: "b", Caller: "a"}, {From: "b", To: "a", Caller: "a"}} {
		network, a, b := link(t)
		network.Cut(func(flow Flow) bool { return flow == blocked })
		for _, conn := range []net.Conn{a, b} {
			if _, err := conn.Write([]byte{1}); err != nil {
				t.Fatal(err)
			}
		}
		deaf, hearing := b, a
		if blocked.To == "a" {
			deaf, hearing = a, b
		}
		if !arrives(hearing, time.Minute) {
			t.Errorf("cutting %v blocked the other direction", blocked)
		}
		if arrives(deaf, 200*time.Millisecond) {
			t.Fatalf("%v passed its cut", blocked)
		}
		network.Heal()
		if !arrives(deaf, time.Minute) {
			t.Errorf("%v was not released", blocked)
		}
	}
}
