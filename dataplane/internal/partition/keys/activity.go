package keys

import (
	"encoding/binary"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

const activity = 'A'

// MinutesPerDay is how many Activity keys a project can have on one day.
const MinutesPerDay = 24 * minutesPerHour

// ActivityOn lists the activity of every project on a day since the Unix epoch.
func ActivityOn(dst []byte, day uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, activity), day)
}

// Activity is the key of a project's activity in a minute since the Unix epoch.
func Activity(dst []byte, project ids.ID, unixMinute int64) []byte {
	dst = With(ActivityOn(dst, uint32(unixMinute/MinutesPerDay)), project)
	return binary.BigEndian.AppendUint16(dst, uint16(unixMinute%MinutesPerDay))
}

// ActivityMinute returns the minute of an Activity key.
func ActivityMinute(key []byte) int64 {
	return int64(binary.BigEndian.Uint32(key[1:]))*MinutesPerDay + int64(binary.BigEndian.Uint16(key[len(key)-2:]))
}
