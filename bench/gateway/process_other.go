//go:build !linux

package gateway

import "syscall"

// With no parent-death signal, the child stays in this process's group, so that
// the terminal ends both.
func childAttributes() *syscall.SysProcAttr { return nil }
