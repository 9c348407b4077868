package history

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/record"
)

func replayLists(m *deliveryMatcher) (lists []*list) {
	for replay := range m.replays {
		lists = append(lists, storedList(keys.Replayed(nil, m.project, replay)))
	}
	return lists
}

func unresolvedLists(m *deliveryMatcher) (lists []*list) {
	for endpoint := range m.endpoints {
		lists = append(lists, storedList(keys.UnresolvedOf(nil, m.project, endpoint)))
	}
	switch {
	case len(lists) > 0:
		return lists
	case m.jobsOnly:
		return []*list{storedList(keys.UnresolvedOf(nil, m.project, m.project))}
	}
	return []*list{storedList(keys.Unresolved(nil, m.project))}
}

// newestOfJob returns the id of the delivery that has replaced a job's first, or zero.
func (v View) newestOfJob(project, first ids.ID) (newest ids.ID, err error) {
	_, err = v.Store.Value(keys.With(keys.ReplayedJobs(nil, project), first), func(value []byte) error {
		newest = ids.FromBytes(value)
		return nil
	})
	return newest, err
}

// standing returns the record that a selection is to judge in place of the
// delivery with this id, and that record's own id. It is nil if there is none.
func (v View) standing(m *deliveryMatcher, id ids.ID, d *record.Delivery) (ids.ID, *record.Delivery, error) {
	switch {
	case m.unresolved:
		if unresolved, err := v.Store.IsUnresolved(m.project, id); !unresolved || err != nil {
			return id, nil, err
		}
	case m.newestOfJobs && d.IsLater():
		return id, nil, nil
	case m.newestOfJobs:
		newest, err := v.newestOfJob(m.project, id)
		if newest.IsZero() || err != nil {
			return id, d, err
		}
		d, err = v.Store.Delivery(m.project, newest)
		return newest, d, err
	}
	return id, d, nil
}

func (v View) progresses(query *record.ProgressQuery) (*record.Progresses, error) {
	answer := new(record.Progresses)
	for _, operation := range query.Operations {
		progress, err := v.Store.Progress(ids.FromBytes(operation))
		if err != nil {
			return nil, err
		}
		answer.Items = append(answer.Items, progress)
	}
	return answer, nil
}
