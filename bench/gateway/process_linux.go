package gateway

import "syscall"

// A group of its own keeps the terminal's Ctrl-C from reaching the child before
// its parent has decided what to do.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
