package transform

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

const (
	// wallTimeLimit bounds a run in real time, for a machine that is too busy to give it processor
	// time.
	wallTimeLimit = 30 * time.Second
	idleTimeout   = 30 * time.Second
)

var errClosed = errors.New("the node is shutting down")

// process is the node's end of a worker. The worker starts when it is needed,
// and is stopped when it has been idle for a while.
type process struct {
	mu      sync.Mutex
	command *exec.Cmd // Nil while there is no worker.
	input   io.Writer
	jobs    *gob.Encoder
	answers *gob.Decoder
	idle    *time.Timer
	closed  bool
}

// run returns an error only for what is not the transform's fault.
func (p *process) run(ctx context.Context, j *job) (answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fresh := p.command == nil
	if fresh {
		if err := p.start(); err != nil {
			return answer{}, fmt.Errorf("cannot start a process for transforms: %w", err)
		}
	}
	p.idle.Reset(idleTimeout)

	ctx, cancel := context.WithTimeout(ctx, wallTimeLimit)
	defer cancel()
	worker := p.command.Process
	notKilled := context.AfterFunc(ctx, func() { _ = worker.Kill() })
	var a answer
	started := !fresh || p.answers.Decode(new(answer)) == nil
	answered := started && j.write(p.jobs, p.input) == nil && p.answers.Decode(&a) == nil
	if notKilled() && answered {
		return a, nil
	}
	switch state := p.stop(); {
	case started && state.ExitCode() == exitOutOfTime:
		return answer{Failed: true, Stopped: true, Spent: timeLimit, Message: fmt.Sprintf("it exceeded the time limit of %d ms", timeLimit.Milliseconds())}, nil
	case started && state.ExitCode() == exitCrashed:
		return answer{Failed: true, Stopped: true, Spent: timeLimit, Message: "it crashed the engine that runs it"}, nil
	default:
		return answer{}, fmt.Errorf("the process for transforms ended early: %s", state)
	}
}

func (p *process) start() error {
	if p.closed {
		return errClosed
	}
	program, err := ownProgram()
	if err != nil {
		return err
	}
	// It gets none of the node's environment, which may contain keys.
	command := &exec.Cmd{Path: program, Args: []string{workerName}, Env: []string{"GOMAXPROCS=2"}}
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		if command.Process != nil {
			p.command = command
			p.stop()
		}
		return err
	}
	p.command, p.input, p.jobs, p.answers = command, input, gob.NewEncoder(input), gob.NewDecoder(output)
	p.idle = time.AfterFunc(idleTimeout, p.stopIfRunning)
	return nil
}

func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It outlasts an upgrade that replaces the file.
	}
	return os.Executable()
}

// stop ends the worker, unless it has ended itself, and returns how it ended.
func (p *process) stop() *os.ProcessState {
	command := p.command
	_ = command.Process.Kill()
	_ = command.Wait() // The state says the same.
	if p.idle != nil {
		p.idle.Stop()
	}
	p.command, p.input, p.jobs, p.answers = nil, nil, nil, nil
	return command.ProcessState
}

func (p *process) stopIfRunning() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.command != nil {
		p.stop()
	}
}

func (p *process) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.stopIfRunning()
}
