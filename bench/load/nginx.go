package load

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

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
	t, err := trial.New(shape)
	if err != nil {
		return Outcome{}, err
	}
	defer t.Close()
	receiverAddr, path, _ := strings.Cut(strings.TrimPrefix(t.Receiver.URL(0), "http://"), "/")
	target := trial.Target{Paths: []string{"/" + path}}
	startCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var pids []int
	for worker := range runtime.NumCPU() {
		port, err := gateway.ReservePort()
		if err != nil {
			return Outcome{}, err
		}
		defer port.Release()
		process, err := startNginx(filepath.Join(c.session.Dir, fmt.Sprintf("%s-worker-%d", c.dir, worker)), port.Addr(), receiverAddr)
		if err != nil {
			return Outcome{}, err
		}
		defer process.Kill()
		if err := process.WaitServing(startCtx, "http://"+port.Addr()+"/ready"); err != nil {
			return Outcome{}, err
		}
		target.Addrs, pids = append(target.Addrs, port.Addr()), append(pids, process.PID())
	}
	result, err := t.Run(ctx, target, pids)
	return Outcome{Result: result}, err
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
