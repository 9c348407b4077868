package loud

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/loopback"
)

// order is what a process reads from its standard input.
type order struct {
	Plan
	// ListenAddr is where it serves its parent, once it is prepared.
	ListenAddr string
}

// Process is a neighbour's process, as its parent sees it.
type Process struct {
	process *gateway.Process
	port    *gateway.Port
}

// Prepare runs command, which must call Serve, and returns once the neighbour has
// made its channel, endpoints and history. Its log goes in dir.
func Prepare(ctx context.Context, command []string, dir string, plan Plan) (*Process, error) {
	port, err := gateway.ReservePort()
	if err != nil {
		return nil, err
	}
	p := &Process{port: port}
	if err := p.prepare(ctx, command, dir, order{plan, port.Addr()}); err != nil {
		p.Close()
		return nil, fmt.Errorf("prepare neighbour %s: %w", plan.Kind, err)
	}
	return p, nil
}

func (p *Process) prepare(ctx context.Context, command []string, dir string, o order) error {
	input, err := json.Marshal(o)
	if err != nil {
		return err
	}
	child := exec.Command(command[0], command[1:]...)
	child.Stdin = bytes.NewReader(input)
	// A real neighbour has processors of its own, so this one leaves the node half.
	child.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", max(1, runtime.NumCPU()/2)))
	if p.process, err = gateway.StartProcess(child, filepath.Join(dir, o.Kind+".log")); err != nil {
		return err
	}
	return p.process.WaitServing(ctx, "http://"+o.ListenAddr+"/noise")
}

// Start makes the neighbour loud until Close.
func (p *Process) Start(ctx context.Context) error {
	_, err := p.call(ctx, http.MethodPost, "/start")
	return err
}

// Noise returns what the neighbour has done since Start.
func (p *Process) Noise(ctx context.Context) (noise Noise, err error) {
	answer, err := p.call(ctx, http.MethodGet, "/noise")
	if err == nil {
		err = json.Unmarshal(answer, &noise)
	}
	return noise, err
}

func (p *Process) call(ctx context.Context, method, path string) ([]byte, error) {
	response, err := gateway.Fetch(ctx, http.DefaultClient, method, "http://"+p.port.Addr()+path, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("call a neighbour: %w\n%s", err, p.process.LogTail())
	}
	return response.Body, nil
}

// Close kills the process. It may be called again.
func (p *Process) Close() {
	if p.process != nil {
		p.process.Kill()
	}
	p.port.Release()
}

// Serve is the neighbour's side of Prepare. Its sockets close when the process ends.
func Serve(ctx context.Context, input io.Reader) error {
	var o order
	if err := json.NewDecoder(input).Decode(&o); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	if err := errors.Join(loopback.CheckAddr(o.ListenAddr), loopback.CheckAddr(o.DataAddr), loopback.CheckAddr(o.ControlAddr)); err != nil {
		return err
	}
	kind, found := kindNamed(o.Kind)
	if !found {
		return fmt.Errorf("there is no neighbour %q", o.Kind)
	}
	n := newNeighbour(o.Plan)
	start, err := kind.prepare(n, ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.ListenAddr)
	if err != nil {
		return err
	}
	begin := sync.OnceFunc(func() {
		n.reset()
		go start()
	})
	routes := http.NewServeMux()
	routes.HandleFunc("POST /start", func(http.ResponseWriter, *http.Request) { begin() })
	routes.HandleFunc("GET /noise", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(n.read()) // The parent reports an answer that is cut off.
	})
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	return http.Serve(listener, routes)
}
