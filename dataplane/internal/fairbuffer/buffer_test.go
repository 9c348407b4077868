package fairbuffer

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

func item(owner, number, bytes int) Item[int] {
	return Item[int]{Owner: ids.ID{byte(owner)}, ID: ids.ID{byte(number >> 8), byte(number)}, Bytes: bytes, Value: number}
}

func contents(b *Buffer[int]) (items []Item[int]) {
	b.RemoveFunc(func(item Item[int]) bool { items = append(items, item); return false })
	slices.SortFunc(items, func(a, b Item[int]) int { return a.Value - b.Value })
	return items
}

func TestFloodPushesOutOnlyItsOwnOldest(t *testing.T) {
	b := New[int](Size{Count: 4, Bytes: 100}, Size{Count: 5, Bytes: 100})
	b.Add(item(1, 0, 1))
	b.Add(item(1, 1, 1))
	for number := 2; number < 50; number++ {
		b.Put(item(2, number, 1), func(Item[int]) {})
	}
	var taken []int
	for item, found := b.Take(); found; item, found = b.Take() {
		taken = append(taken, item.Value)
	}
	if want := []int{0, 1, 47, 48, 49}; !slices.Equal(taken, want) {
		t.Errorf("took %v, want %v", taken, want)
	}
}

func TestLimitsAreKeptAndOnlyContentsMatter(t *testing.T) {
	each, all := Size{Count: 6, Bytes: 300}, Size{Count: 20, Bytes: 900}
	random, b := rand.New(rand.NewPCG(1, 2)), New[int](each, all)
	for _, number := range random.Perm(2000) {
		reloaded := New[int](each, all)
		for _, item := range contents(b) {
			reloaded.Add(item)
		}
		next, want := item(random.IntN(8), number, random.IntN(100)), b.Len()+1
		b.Put(next, func(Item[int]) { want-- })
		reloaded.Put(next, func(Item[int]) {})
		stored := contents(b)
		if !slices.Equal(stored, contents(reloaded)) || len(stored) != want {
			t.Fatalf("one buffer has %v and its copy %v; want %d items", stored, contents(reloaded), want)
		}
		var total Size
		owners := map[ids.ID]Size{}
		for _, item := range stored {
			total = Size{total.Count + 1, total.Bytes + item.Bytes}
			owners[item.Owner] = Size{owners[item.Owner].Count + 1, owners[item.Owner].Bytes + item.Bytes}
			if owners[item.Owner].exceeds(each) || total.exceeds(all) {
				t.Fatalf("%v is past a limit", stored)
			}
		}
	}
}
