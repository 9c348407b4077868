package partition

import (
	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/keys"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
)

type projectDay struct {
	project ids.ID
	day     uint32
}

func (d projectDay) key(dst []byte) []byte { return keys.Usage(dst, d.project, d.day) }

// usage opens a project's usage on the day of a time. It changes in the same
// commit as what it counts, so nothing is counted twice or not at all.
func (tx *transaction) usage(project ids.ID, timeMS int64) *record.Usage {
	id := projectDay{project, record.Day(timeMS)}
	usage := tx.usages[id]
	if usage == nil {
		usage = new(record.Usage)
		readCached(tx, &tx.caches.usages, id, id.key(tx.scratch()), usage)
		tx.usages[id] = usage
	}
	return usage
}

func (tx *transaction) meterAccept(project, id ids.ID, command *record.Accept) {
	usage := tx.usage(project, id.UnixMilli())
	usage.CatalogIndex = max(usage.CatalogIndex, command.CatalogIndex)
	if command.Event.IsJob() {
		usage.Jobs++ // Its body counts with its first attempt.
		return
	}
	usage.Events++
	usage.TrafficBytes += uint64(command.Event.BodyBytes)
}

func (tx *transaction) meterAttempt(project ids.ID, attempt *record.Attempt, trafficBytes uint64) {
	usage := tx.usage(project, attempt.StartUs/1000)
	usage.Attempts++
	usage.TrafficBytes += trafficBytes
}

func (tx *transaction) writeUsage() {
	for id, usage := range tx.usages {
		writeCached(tx, &tx.caches.usages, id, id.key(tx.scratch()), usage)
	}
}
