package raftlog_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/raftlog"
)

// queueMachine writes as a delivery queue does. A command is a kind, a number
// and a value: 'p' stores a payload and queues it, 'o' records its outcome.
type queueMachine struct {
	keyValues
	commands atomic.Int64
}

func (m *queueMachine) Apply(_ pebble.Reader, batch *pebble.Batch, commands []raftlog.Command) error {
	m.entries.Add(1)
	m.commands.Add(int64(len(commands)))
	var key [9]byte
	for _, command := range commands {
		copy(key[:], command.Data)
		_ = batch.Set(key[:], command.Data, nil) // Only an indexed batch fails.
		key[0]--
		_ = batch.Set(key[:], command.Data[:64], nil)
		if key[0] = 'q'; command.Data[0] == 'p' {
			_ = batch.Set(key[:], nil, nil)
		} else {
			_ = batch.SingleDelete(key[:], nil)
		}
	}
	return nil
}

// BenchmarkPropose commits a payload, and then submits an outcome, in four groups on the real disk.
func BenchmarkPropose(b *testing.B) {
	const groups = 4
	random := valueOf("", 1<<20)
	command := func(kind byte, number int64, size int) []byte {
		data := binary.BigEndian.AppendUint64(append(make([]byte, 0, 9+size), kind), uint64(number))
		return append(data, random[number*8209%(1<<19):][:size]...)
	}
	for _, test := range []struct{ callers, size int }{{1, 1 << 10}, {16, 1 << 10}, {256, 1 << 10}, {256, 8 << 10}} {
		b.Run(fmt.Sprintf("%d callers %d bytes", test.callers, test.size), func(b *testing.B) {
			host, err := raftlog.Open(raftlog.Config{Dir: b.TempDir(), NodeID: "a"})
			must(b, err)
			defer host.Close()
			machine := new(queueMachine)
			for id := range raftlog.GroupID(groups) {
				_, err := host.Start(raftlog.GroupConfig{ID: id, Machine: machine, Bootstrap: []raftlog.NodeID{"a"}})
				must(b, err)
			}
			var next atomic.Int64
			var callers sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range test.callers {
				callers.Go(func() {
					for number := next.Add(1); number <= int64(b.N); number = next.Add(1) {
						id := raftlog.GroupID(number % groups)
						if _, err := host.Propose(context.Background(), id, command('p', number, test.size)); err != nil {
							b.Error(err)
							return
						}
						host.Group(id).Submit(command('o', number, 700), nil)
					}
				})
			}
			callers.Wait()
			b.StopTimer()
			b.ReportMetric(float64(machine.commands.Load())/float64(machine.entries.Load()), "commands/entry")
		})
	}
}
