package retention

import (
	"math/rand/v2"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
)

func TestExpiredCoversEveryEntryWithASweptPayloadAndLittleMore(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var log LogDeadlines
		deadlines := map[uint64]int64{}
		for index, nowMS := uint64(1), int64(1_800_000_000_000); index < 500; index++ {
			if nowMS += random.Int64N(spanMS); random.IntN(5) > 0 {
				deadlines[index] = nowMS + []int64{3, 100, 100, 10_000}[random.IntN(4)]*spanMS
				log.Applied(index, &partition.Changes{DeadlineMS: deadlines[index]})
				continue
			}
			log.Applied(index, &partition.Changes{SweptMS: nowMS})
			var least, most uint64
			for at, deadlineMS := range deadlines {
				if deadlineMS <= nowMS {
					least = max(least, at+1)
				}
				if deadlineMS < nowMS+spanMS {
					most = max(most, at+1)
				}
			}
			if got := log.Expired(); got < least || got > most {
				t.Fatalf("seed %d: at entry %d Expired is %d, want %d to %d", seed, index, got, least, most)
			}
		}
	}
}
