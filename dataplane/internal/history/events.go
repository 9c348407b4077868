package history

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// mostKeyHolders bounds the look-up of idempotency keys, which every channel
// of a project may have used.
const mostKeyHolders = 10_000

// eventMatcher holds events against a selection.
type eventMatcher struct {
	project                ids.ID
	span                   span
	ids, channels, moments choice[ids.ID]
	types                  *routing.TypeSet
	idempotencyKeys        choice[string]
}

// newEventMatcher prepares a selection for use.
func newEventMatcher(s *record.EventSelection) *eventMatcher {
	m := &eventMatcher{
		project:         ids.FromBytes(s.Project),
		span:            spanOf(s.Range),
		ids:             idChoice(s.Ids),
		channels:        idChoice(s.Channels),
		moments:         choice[ids.ID]{},
		types:           routing.NewTypeSet(s.Types),
		idempotencyKeys: choiceOf(s.IdempotencyKeys),
	}
	for _, id := range s.Moments {
		m.moments[momentOf(ids.FromBytes(id)).from] = struct{}{}
	}
	return m
}

// matches reports whether one of the project's events is selected at nowMS.
func (m *eventMatcher) matches(id ids.ID, e *record.Event, nowMS int64) bool {
	return nowMS < e.HistoryDeadlineMs && m.span.holds(id) &&
		m.ids.allows(id) && m.moments.allows(momentOf(id).from) &&
		m.channels.allows(ids.FromBytes(e.Channel)) && m.types.Allows(e.Type) &&
		(len(m.idempotencyKeys) == 0 || nowMS < e.PayloadDeadlineMs && m.idempotencyKeys.has(keys.Unqualified(e.IdempotencyKey)))
}

// Events visits the selected events until visit returns false or the scan's
// budget is spent. It returns the last id examined, or zero if none is left.
func (v View) Events(selection *record.EventSelection, scan *record.Scan, visit func(ids.ID, *record.Event) (more bool)) (last ids.ID, err error) {
	m := newEventMatcher(selection)
	lists, err := v.planEvents(m)
	if err != nil {
		return ids.ID{}, err
	}
	w := walk{store: v.Store, records: keys.Events(nil, m.project), span: m.span, scan: scan}
	return w.run(lists, func(id ids.ID, encoded []byte) (bool, error) {
		if encoded == nil {
			return true, nil
		}
		event := new(record.Event)
		if err := event.UnmarshalVT(encoded); err != nil {
			return false, err
		}
		return !m.matches(id, event, v.NowMS) || visit(id, event), nil
	})
}

// planEvents returns the narrowest lists that hold every match.
func (v View) planEvents(m *eventMatcher) (lists []*list, err error) {
	if len(m.ids) > 0 {
		return []*list{v.listHere(m.ids)}, nil
	}
	if len(m.idempotencyKeys) > 0 {
		holders, complete, err := v.keyHolders(m.project, m.idempotencyKeys, m.channels)
		if complete || err != nil {
			return []*list{fixedList(holders)}, err
		}
	}
	switch {
	case len(m.moments) > 0:
		for moment := range m.moments {
			lists = append(lists, &list{prefix: keys.Events(nil, m.project), span: momentOf(moment)})
		}
	case len(m.channels) > 0:
		for id := range m.channels {
			if channel := v.Table.Channel(id); channel == nil || channel.Partition == v.Partition {
				lists = append(lists, storedList(keys.ChannelEvents(nil, m.project, id)))
			}
		}
	default:
		lists = append(lists, storedList(keys.Events(nil, m.project)))
	}
	return lists, nil
}

// keyHolders returns the events or jobs that hold any of the idempotency keys
// in any of the scopes; no scopes means all.
func (v View) keyHolders(project ids.ID, wanted choice[string], scopes choice[ids.ID]) (holders choice[ids.ID], complete bool, err error) {
	holders = choice[ids.ID]{}
	left := mostKeyHolders
	note := func(value []byte) error {
		var holder record.Idempotency
		err := holder.UnmarshalVT(value)
		if v.NowMS < holder.DeadlineMs {
			holders[ids.FromBytes(holder.Event)] = struct{}{}
		}
		return err
	}
	scan := func(prefix []byte) error {
		return v.Store.Scan(prefix, keys.End(prefix), func(_, value []byte) (bool, error) {
			left--
			return left >= 0, note(value)
		})
	}
	for key := range wanted {
		if err := scan(keys.QualifiedIdempotency(nil, project, key)); err != nil || left < 0 {
			return nil, false, err
		}
		prefix := keys.Idempotency(nil, project, key)
		if len(scopes) > 0 && len(scopes)*len(wanted) <= mostKeyHolders {
			for scope := range scopes {
				if _, err := v.Store.Value(keys.With(prefix, scope), note); err != nil {
					return nil, false, err
				}
			}
		} else if err := scan(prefix); err != nil || left < 0 {
			return nil, false, err
		}
	}
	return holders, true, nil
}

// listHere lists those of the ids that name this partition.
func (v View) listHere(named choice[ids.ID]) *list {
	here := choice[ids.ID]{}
	for id := range named {
		if id.Partition() == v.Partition {
			here[id] = struct{}{}
		}
	}
	return fixedList(here)
}
