package record

import "time"

const dayMS = 24 * 60 * 60 * 1000

// Day returns the number of the UTC day that holds a time, by which usage is kept.
func Day(unixMS int64) uint32 { return uint32(unixMS / dayMS) }

// DayStart returns when a day begins.
func DayStart(day uint32) time.Time { return time.UnixMilli(int64(day) * dayMS).UTC() }

// MonthStart returns when the UTC month that holds t begins.
func MonthStart(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}
