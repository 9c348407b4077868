package fair

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// processorsAreBusy reports whether more goroutines wait for a processor than there are processors.
func processorsAreBusy() bool {
	runnable := [...]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(runnable[:])
	return runnable[0].Value.Uint64() > uint64(runtime.GOMAXPROCS(0))
}

// AwaitProcessors waits until the processors are not busy, but no longer than most.
func AwaitProcessors(most time.Duration) {
	for began := time.Now(); processorsAreBusy() && time.Since(began) < most; {
		time.Sleep(time.Millisecond)
	}
}
