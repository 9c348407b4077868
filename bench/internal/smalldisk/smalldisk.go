// Package smalldisk mounts a tmpfs that can be made full in an instant. It needs
// Linux and the right to mount.
package smalldisk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// The size is only a bound: a tmpfs takes memory for what it holds.
const largeBytes = 8 << 30

// Disk is a mounted tmpfs.
type Disk struct {
	Dir string

	unmounter *exec.Cmd
	input     io.Closer
}

// Mount makes the directory and mounts a large disk on it.
func Mount(dir string) (*Disk, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := mount("-t", "tmpfs", "-o", fmt.Sprintf("size=%d,mode=0700", uint64(largeBytes)), "tmpfs", dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	// The unmounter unmounts when its input closes, which also happens if this
	// process is killed.
	d := &Disk{Dir: dir, unmounter: exec.Command("sh", "-c", `read -r _; exec umount -l "$0"`, dir)}
	d.unmounter.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	if d.input, err = d.unmounter.StdinPipe(); err == nil {
		err = d.unmounter.Start()
	}
	if err != nil {
		return nil, errors.Join(err, exec.Command("umount", dir).Run())
	}
	return d, nil
}

func mount(args ...string) error {
	if output, err := exec.Command("mount", args...).CombinedOutput(); err != nil {
		line, _, _ := bytes.Cut(output, []byte("\n"))
		return fmt.Errorf("mounting a tmpfs failed (%w): %s", err, line)
	}
	return nil
}

// Fill shrinks the disk to what it holds, give or take a moment's writes.
func (d *Disk) Fill() error {
	var err error
	// The kernel refuses a size that writers have outgrown since it was measured.
	for slack := uint64(4 << 10); slack <= 64<<20; slack *= 4 {
		var stat syscall.Statfs_t
		if err := syscall.Statfs(d.Dir, &stat); err != nil {
			return err
		}
		if err = d.resize((stat.Blocks-stat.Bfree)*uint64(stat.Bsize) + slack); err == nil {
			return nil
		}
	}
	return err
}

// Free gives the disk its room back.
func (d *Disk) Free() error { return d.resize(largeBytes) }

func (d *Disk) resize(bytes uint64) error {
	return mount("-o", fmt.Sprintf("remount,size=%d", bytes), d.Dir)
}

// Close unmounts the disk, discards what it holds and removes its directory.
func (d *Disk) Close() error {
	return errors.Join(d.input.Close(), d.unmounter.Wait(), os.Remove(d.Dir))
}
