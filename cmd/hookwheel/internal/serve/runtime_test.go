package serve

import "testing"

func TestALargeHeapGetsLessHeadroomThanItsOwnSize(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 100, 20: 100, 96: 100, 192: 50, 8192: 35} {
		if got := gcPercent(liveMiB<<20, 0); got != want {
			t.Errorf("%d MiB live: GOGC %d, want %d", liveMiB, got, want)
		}
	}
}

func TestManyGoroutinesAddHeadroom(t *testing.T) {
	if got := gcPercent(384<<20, 12_288); got != 50 {
		t.Errorf("GOGC is %d, want 50", got)
	}
}
