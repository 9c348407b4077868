// Package gateway runs real hookwheel processes on loopback, for benchmarks and
// end-to-end tests. It knows them only from outside: by their command line,
// their HTTP routes and the hookwheel.v1 API. It is not for use outside Hookwheel.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Process is one child process. It is safe for concurrent use.
type Process struct {
	command   *exec.Cmd
	started   time.Time
	logPath   string
	logOffset int64
	exited    chan struct{}
	exitError error
}

// Usage is what a process has consumed.
type Usage struct {
	CPU          time.Duration
	RSSBytes     uint64
	PeakRSSBytes uint64
}

// StartProcess starts command and appends its output to the file at logPath.
// On Linux the child is killed if this process dies.
func StartProcess(command *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = childAttributes()
	p := &Process{command: command, started: time.Now(), logPath: logPath, logOffset: info.Size(), exited: make(chan struct{})}
	started := make(chan error)
	go p.supervise(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", command.Path, err)
	}
	return p, nil
}

func (p *Process) supervise(started chan<- error) {
	// The kernel ties a child's life to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.command.Start()
	started <- err
	if err == nil {
		p.exitError = p.command.Wait()
		close(p.exited)
	}
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Started is when the process was started.
func (p *Process) Started() time.Time { return p.started }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has not ended. A paused one is running.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end, and returns nil if its status was 0.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.exitError
	case <-ctx.Done():
		return fmt.Errorf("process %d has not ended: %w", p.PID(), context.Cause(ctx))
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) error {
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // A parent may always signal its child.
	<-p.exited
}

// Terminate sends SIGTERM and waits for a clean exit.
func (p *Process) Terminate(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait(ctx)
}

// Pause freezes the process, with its connections open.
func (p *Process) Pause() error { return p.Signal(syscall.SIGSTOP) }

// Resume lets a paused process go on.
func (p *Process) Resume() error { return p.Signal(syscall.SIGCONT) }

// Usage reads the running process's consumption from /proc.
func (p *Process) Usage() (Usage, error) { return UsageOf(p.PID()) }

// UsageOf reads the consumption of the process with that id from /proc.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, fmt.Errorf("read the usage of process %d: %w", pid, err)
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	if err := errors.Join(statErr, statusErr); err != nil {
		return Usage{}, fmt.Errorf("read the usage of process %d: %w", pid, err)
	}
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return Usage{CPU: cpu, RSSBytes: status.VmRSS, PeakRSSBytes: status.VmHWM}, nil
}

// Log is what this process has written to its standard output and error.
func (p *Process) Log() string {
	content, err := os.ReadFile(p.logPath)
	if err != nil {
		return "(" + err.Error() + ")"
	}
	return string(content[min(p.logOffset, int64(len(content))):])
}

// LogTail is the last few lines of Log, for error messages.
func (p *Process) LogTail() string {
	const tailLines = 8
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
