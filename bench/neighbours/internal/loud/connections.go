package loud

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
)

// idle holds connections to the data port, and sends nothing.
func (n *neighbour) idle(ctx context.Context) (start func(), err error) {
	return func() {
		for range n.Size {
			go n.stall(ctx)
		}
	}, nil
}

// uploads announces bodies and then stalls: 6 of the largest size for every 300 of 128 KiB.
func (n *neighbour) uploads(ctx context.Context) (start func(), err error) {
	// A node reads 8 KiB of a body before it reserves memory for the rest.
	const smallBytes, sentBytes, largeEvery = 128 << 10, 9 << 10, 51
	channel, err := n.channel(ctx)
	body := make([]byte, payload.MaxBytes)
	return func() {
		for i := range n.Size {
			announced, sent := smallBytes, sentBytes
			if i%largeEvery == 0 {
				announced = len(body)
			}
			if i == 0 {
				sent = announced - 1<<10
			}
			header := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n",
				channel.IngestPath, n.DataAddr, TypeHeader, n.Kind, announced)
			go n.stall(ctx, header, body[:sent])
		}
	}, err
}

// stall connects, sends the parts and waits. When the node responds or hangs up, it pauses and starts over.
func (n *neighbour) stall(ctx context.Context, parts ...[]byte) {
	for ctx.Err() == nil {
		if connection, err := dial(n.DataAddr); err == nil {
			n.hold(func() { sendAndWait(connection, parts) })
		} else {
			n.count(func(noise *Noise) {
				noise.Broken++
				noise.note(err.Error())
			})
		}
		_ = gateway.Sleep(ctx, time.Second) // The loop checks ctx.
	}
}

func sendAndWait(connection net.Conn, parts [][]byte) {
	defer connection.Close()
	for _, part := range parts {
		if _, err := connection.Write(part); err != nil {
			return
		}
	}
	_, _ = connection.Read(make([]byte, 1)) // Either outcome ends the wait.
}

// heldEvidence sets no target for those held at once, since a node may close them as fast as they come.
func heldEvidence(size int, n Noise) (checks summary.Checks) {
	checks.Add("connections opened", float64(n.Holds), summary.AtLeast(float64(size)))
	checks.Add("most held at once", float64(n.MostHeld), summary.Target{})
	checks.Add("ended by the node", float64(n.Holds-n.Held), summary.Target{})
	return checks
}
