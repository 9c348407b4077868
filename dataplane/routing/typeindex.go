package routing

import (
	"slices"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// indexedFrom is the number of subscribers from which an index is cheaper than asking each.
const indexedFrom = 32

// typeIndex finds the subscribers that want a type, so that thousands who do not want an event cost it nothing.
type typeIndex struct {
	endpoints []*Endpoint
	once      sync.Once
	// These have positions in endpoints, in order.
	all             []int32
	exact, families map[string][]int32
}

func (x *typeIndex) build() {
	x.exact, x.families = map[string][]int32{}, map[string][]int32{}
	for i, e := range x.endpoints {
		if e.types == nil {
			x.all = append(x.all, int32(i))
			continue
		}
		for _, name := range e.types.exact {
			x.exact[name] = append(x.exact[name], int32(i))
		}
		for _, family := range e.types.families {
			x.families[family] = append(x.families[family], int32(i))
		}
	}
}

func (x *typeIndex) wanting(eventType string) []*Endpoint {
	if x.once.Do(x.build); len(x.all) == len(x.endpoints) {
		return x.endpoints
	}
	positions := slices.Concat(x.all, x.exact[eventType])
	for i := range len(eventType) {
		if eventType[i] == '.' {
			positions = append(positions, x.families[eventType[:i+1]]...)
		}
	}
	slices.Sort(positions)
	positions = slices.Compact(positions)
	found := make([]*Endpoint, len(positions))
	for i, position := range positions {
		found[i] = x.endpoints[position]
	}
	return found
}

// Candidates is Subscribers for routing an event. If there are many, it leaves out those that do not want the type.
func (t *Table) Candidates(channel ids.ID, eventType string) []*Endpoint {
	endpoints, index := t.subscribersAndIndex(channel)
	if index == nil {
		return endpoints
	}
	return index.wanting(eventType)
}

func (t *Table) subscribersAndIndex(channel ids.ID) ([]*Endpoint, *typeIndex) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	list := t.contents.subscriptions.lists[channel]
	if list == nil {
		return nil, nil
	}
	if len(list.endpoints) >= indexedFrom && list.byType.Load() == nil {
		list.byType.CompareAndSwap(nil, &typeIndex{endpoints: list.share()})
	}
	return list.share(), list.byType.Load()
}
