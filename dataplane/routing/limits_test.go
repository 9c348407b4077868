package routing

import (
	"errors"
	"math"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestLimitsOutOfRangeAreRefusedByName(t *testing.T) {
	for message, field := range map[*hookwheelv1.Project]string{
		{MonthlyTrafficLimitBytes: new(int64(-1))}: "monthly_traffic_limit_bytes",
		{MaxHostConcurrency: new(int32(-1))}:       "max_host_concurrency",
		{IngestLimitPerSecond: new(-1.0)}:          "ingest_limit_per_second",
		{IngestLimitPerSecond: new(math.NaN())}:    "ingest_limit_per_second",
		{IngestLimitPerSecond: new(math.Inf(1))}:   "ingest_limit_per_second",
	} {
		message.Name = new("shop")
		if wrong, _ := errors.AsType[*FieldError](CheckProject(ProjectSource{Message: message})); wrong == nil || wrong.Field != field {
			t.Errorf("%v: got %v, want an error for %s", message, wrong, field)
		}
	}
}
