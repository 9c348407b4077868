package transform

import (
	"syscall"
	"testing"
)

func TestMemoryHogStaysUnderTheCap(t *testing.T) {
	const capKiB = 200 << 10
	var worker process
	defer worker.close()
	if _, err := worker.run(t.Context(), &job{Source: passes}); err != nil {
		t.Fatal(err)
	}
	command := worker.command
	for _, hog := range []string{
		`for (const all = [];;) all.push(new Uint8Array(1 << 20).fill(1))`,
		`for (let text = "ab";;) text = (text + text).toUpperCase()`,
	} {
		if worker.command != command {
			break // The last hog ran out of time first.
		}
		if a, err := worker.run(t.Context(), &job{Source: hog}); err != nil || !a.Failed {
			t.Fatalf("%s: %+v, %v", hog, a, err)
		}
	}
	worker.close()
	if peak := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; peak > capKiB {
		t.Errorf("the worker reached %d KiB", peak)
	}
}
