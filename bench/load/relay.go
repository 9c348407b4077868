package load

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const soakRelayWindow = 10 * time.Second

// runRelay measures the baseline. It always takes single events and has one
// recipient, whatever the gateway is asked to do.
func (c comparison) runRelay(ctx context.Context, shape trial.Config) (Outcome, error) {
	if c.Soak {
		shape.Duration = min(shape.Duration, soakRelayWindow)
	}
	const startTimeout = 30 * time.Second
	t, err := trial.New(shape)
	if err != nil {
		return Outcome{}, err
	}
	defer t.Close()
	port, err := gateway.ReservePort()
	if err != nil {
		return Outcome{}, err
	}
	defer port.Release()
	process, err := c.startRelay(port.Addr(), t.Receiver)
	if err != nil {
		return Outcome{}, err
	}
	defer process.Kill()
	startCtx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := process.WaitServing(startCtx, "http://"+port.Addr()); err != nil {
		return Outcome{}, err
	}
	result, err := t.Run(ctx, trial.Target{Addrs: []string{port.Addr()}, Paths: []string{"/in/relay"}}, []int{process.PID()})
	return Outcome{Result: result}, err
}

func (c comparison) startRelay(addr string, receiver *trial.Receiver) (*gateway.Process, error) {
	args := []string{"--listen", addr, "--to", receiver.URL(0)}
	if c.HTTPS {
		caFile := filepath.Join(c.session.Dir, "receiver.pem")
		if err := os.WriteFile(caFile, receiver.Certificate, 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--ca-file", caFile)
	}
	command := exec.Command(c.RelayCommand[0], slices.Concat(c.RelayCommand[1:], args)...)
	return gateway.StartProcess(command, filepath.Join(c.session.Dir, "relay.log"))
}
