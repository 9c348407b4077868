package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog/record"
	"github.com/hookwheel/hookwheel/dataplane/ids"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Audit appends to the project's audit log, filling in who and when. Nothing
// edits or removes an entry, not even deleting the project.
func (s *Scope) Audit(entry *record.AuditEntry) error {
	entry.Time, entry.Actor, entry.ActorKey = s.tx.timestamp(), s.actor.Name, ids.Key.Format(s.actor.Key)
	return s.tx.save(auditPrefix(s.projectID())+rawID(s.tx.catalog.ids.New(s.tx.now, 0)), entry)
}

// audit records a change to an object, or the reading of its secret.
func (s *Scope) audit(action string, object named, fields []string) error {
	return s.Audit(&record.AuditEntry{Action: action, Object: object.GetId(), ObjectName: object.GetName(), Fields: fields})
}

func rawID(id ids.ID) string { return string(id[:]) }

// AuditEntries lists the entries that a filter's lists select, newest first.
func (s *Scope) AuditEntries(period Period, filter *hookwheelv1.AuditFilter) Page[*record.AuditEntry] {
	allows := func(wanted []string, one, other string) bool {
		return len(wanted) == 0 || slices.Contains(wanted, one) || slices.Contains(wanted, other)
	}
	return newestFirst(s.tx, auditPrefix(s.projectID()), period, rawID, func(entry *record.AuditEntry) bool {
		noun, _, _ := strings.Cut(entry.Action, ".")
		return allows(filter.GetActors(), entry.Actor, entry.ActorKey) &&
			allows(filter.GetActions(), entry.Action, noun) &&
			allows(filter.GetObjects(), entry.Object, entry.ObjectName)
	})
}

// Period asks for one page of records that were made in a half-open range of
// time, to the millisecond. A zero time leaves its end open.
type Period struct {
	Since, Until time.Time
	// Before is the Next of the page before.
	Before string
	Size   int
}

// newestFirst pages through keys that end in an id, as format writes it. It
// reads only what is stored, so it is for Catalog.View.
func newestFirst[R any, P decodable[R]](tx *Tx, prefix string, period Period, format func(ids.ID) string, wanted func(P) bool) (page Page[P]) {
	bound := func(t time.Time) string { return prefix + format(ids.Floor(t.Add(time.Millisecond-1))) }
	start, end := bound(period.Since), prefixEnd(prefix)
	if !period.Until.IsZero() {
		end = bound(period.Until)
	}
	if period.Before != "" {
		end = min(end, prefix+period.Before)
	}
	if start >= end {
		return page
	}
	stored, err := tx.store.base.NewIter(&pebble.IterOptions{LowerBound: []byte(start), UpperBound: []byte(end)})
	if tx.store.fail(err); err != nil {
		return page
	}
	defer func() { tx.store.fail(stored.Close()) }()
	examined, bytes, last := 0, 0, ""
	for stored.Last(); stored.Valid(); stored.Prev() {
		if len(page.Items) >= period.Size || examined == maxExamined || bytes >= maxPageBytes {
			page.Next = last
			break
		}
		examined, last = examined+1, string(stored.Key()[len(prefix):])
		item := P(new(R))
		if tx.store.fail(item.UnmarshalVT(stored.Value())); wanted(item) {
			page.Items, bytes = append(page.Items, item), bytes+len(stored.Value())
		}
	}
	return page
}
