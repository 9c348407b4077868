package load

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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
	return measureProxy(ctx, shape, 1, "", func(_ int, addr string, receiver *trial.Receiver) (*gateway.Process, string, error) {
		process, err := c.startRelay(addr, receiver)
		return process, "/in/relay", err
	})
}

// startProxy starts one of a proxy's processes at addr, and returns the path at which it takes events.
type startProxy func(worker int, addr string, receiver *trial.Receiver) (process *gateway.Process, path string, err error)

// measureProxy measures a proxy that runs as so many processes, each on its own port.
func measureProxy(ctx context.Context, shape trial.Config, workers int, readyPath string, start startProxy) (Outcome, error) {
	t, err := trial.New(shape)
	if err != nil {
		return Outcome{}, err
	}
	defer t.Close()

	startCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var target trial.Target
	var pids []int
	for worker := range workers {
		port, err := gateway.ReservePort()
		if err != nil {
			return Outcome{}, err
		}
		defer port.Release()
		process, path, err := start(worker, port.Addr(), t.Receiver)
		if err != nil {
			return Outcome{}, err
		}
		defer process.Kill()
		if err := process.WaitServing(startCtx, "http://"+port.Addr()+readyPath); err != nil {
			return Outcome{}, err
		}
		target.Addrs, target.Paths, pids = append(target.Addrs, port.Addr()), []string{path}, append(pids, process.PID())
	}
	result, err := t.Run(ctx, target, pids)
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

// runBridge measures JetStream with an empty stream.
func (c comparison) runBridge(ctx context.Context, shape trial.Config, fsync bool) (Outcome, error) {
	dir := filepath.Join(c.session.Dir, c.dir)
	shape.Signed = true
	outcome, err := measureProxy(ctx, shape, 1, "", func(_ int, addr string, receiver *trial.Receiver) (*gateway.Process, string, error) {
		command := exec.Command(c.BridgeBinary, "--listen", addr, "--to", receiver.URL(0), "--dir", dir, "--secret", trial.Secret, fmt.Sprint("--fsync=", fsync))
		process, err := gateway.StartProcess(command, dir+".log")
		return process, "/in/bridge", err
	})
	// Otherwise the kernel would write what the bridge left in the page cache during the next trial.
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		return outcome, err
	}
	return outcome, os.Remove(dir + ".log")
}

// NginxCommand is looked up on PATH.
const NginxCommand = "nginx"

// Each nginx is a lone worker with no master, so that it dies with this process
// and its usage can be read. Paths are relative to its own directory.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 16384; }
http {
	access_log off;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	client_body_buffer_size 16k;
	keepalive_requests 1000000000;
	upstream receiver {
		server %s;
		keepalive 1024;
		keepalive_requests 1000000000;
	}
	server {
		listen %s;
		location = /ready { return 200; }
		location / {
			proxy_pass http://receiver;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
		}
	}
}
`

// runNginx measures nginx as a keep-alive proxy, with a worker for each CPU.
func (c comparison) runNginx(ctx context.Context, shape trial.Config) (Outcome, error) {
	return measureProxy(ctx, shape, runtime.NumCPU(), "/ready", func(worker int, addr string, receiver *trial.Receiver) (*gateway.Process, string, error) {
		receiverAddr, path, _ := strings.Cut(strings.TrimPrefix(receiver.URL(0), "http://"), "/")
		process, err := startNginx(filepath.Join(c.session.Dir, fmt.Sprintf("%s-worker-%d", c.dir, worker)), addr, receiverAddr)
		return process, "/" + path, err
	})
}

func startNginx(dir, addr, receiverAddr string) (*gateway.Process, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, receiverAddr, addr), 0o600); err != nil {
		return nil, err
	}
	return gateway.StartProcess(exec.Command(NginxCommand, "-p", dir, "-c", "nginx.conf", "-e", "stderr"), filepath.Join(dir, "nginx.log"))
}
