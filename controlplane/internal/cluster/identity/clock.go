package identity

import (
	"encoding/json"
	"os"

	"github.com/hookwheel/hookwheel/dataplane/clock"
)

const clockFile = "clock.json"

// SaveClock stores what the node knows of its clock.
func (d *Dir) SaveClock(record clock.Record) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return d.WriteFile(clockFile, append(data, '\n'))
}

// LastClock returns what SaveClock stored. If that is missing or damaged, the time
// of the last write to the store is used instead. It is zero for a new node.
func (d *Dir) LastClock() (record clock.Record) {
	if data, err := os.ReadFile(d.File(clockFile)); err == nil && json.Unmarshal(data, &record) == nil {
		return record
	}
	record = clock.Record{}
	entries, _ := os.ReadDir(d.Store()) // Opening the store reports what is wrong with it.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(record.Confirmed) {
			record.Confirmed = info.ModTime()
		}
	}
	return record
}
