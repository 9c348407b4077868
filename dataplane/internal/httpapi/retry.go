package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// maxRetryBytes is far more than the longest schedule needs.
const maxRetryBytes = 16 << 10

// readRetry reads a RetryPolicy in protobuf's JSON form. Unlike protojson it
// also takes durations such as "2m", short presets such as "ladder", and a
// preset alone, and its errors name the field.
func readRetry(v value) (*hookwheelv1.RetryPolicy, *refusal) {
	switch {
	case v.absent():
		return nil, nil
	case len(v) > maxRetryBytes:
		return nil, invalid("is %d bytes long; the limit is %d", len(v), maxRetryBytes)
	case v[0] == '"':
		preset, r := readPreset(v)
		return &hookwheelv1.RetryPolicy{Preset: &preset}, r
	}
	var m retryMembers
	d := newDocument(v)
	problem, err := d.object(m.fields())
	if err != nil {
		return nil, d.syntaxError(err)
	}
	if problem != nil {
		return nil, problem
	}
	return m.policy()
}

type retryMembers struct {
	preset, maxAttempts, initialDelay, schedule, stopStatuses value
	// keepsTrying is output only, but comes back in a policy that was copied.
	keepsTrying value
}

func (m *retryMembers) fields() []field {
	return []field{
		{"preset", &m.preset}, {"max_attempts", &m.maxAttempts}, {"initial_delay", &m.initialDelay},
		{"schedule", &m.schedule}, {"stop_statuses", &m.stopStatuses}, {"keeps_trying", &m.keepsTrying},
	}
}

func (m *retryMembers) policy() (policy *hookwheelv1.RetryPolicy, r *refusal) {
	policy = new(hookwheelv1.RetryPolicy)
	if policy.Preset, r = readOptional(m.preset, readPreset); r != nil {
		return nil, r.in("preset")
	}
	if policy.MaxAttempts, r = readOptional(m.maxAttempts, readInteger); r != nil {
		return nil, r.in("max_attempts")
	}
	if !m.initialDelay.absent() {
		if policy.InitialDelay, r = readDelay(m.initialDelay); r != nil {
			return nil, r.in("initial_delay")
		}
	}
	if policy.Schedule, r = readList(m.schedule, readDelay); r != nil {
		return nil, r.in("schedule")
	}
	policy.StopStatuses, r = readList(m.stopStatuses, readInteger)
	return policy, r.in("stop_statuses")
}

func readPreset(v value) (hookwheelv1.RetryPreset, *refusal) {
	const prefix = "RETRY_PRESET_"
	name := string(bytes.Trim(v, `"`))
	if number, ok := hookwheelv1.RetryPreset_value[prefix+strings.TrimPrefix(strings.ToUpper(name), prefix)]; ok {
		return hookwheelv1.RetryPreset(number), nil
	}
	if number, r := readInteger(v); r == nil && hookwheelv1.RetryPreset_name[number] != "" {
		return hookwheelv1.RetryPreset(number), nil
	}
	return 0, invalid("%s is not a preset: use exponential, ladder or extended", quote(name))
}

// readInteger also takes digits in quotes, as protobuf's JSON does.
func readInteger(v value) (int32, *refusal) {
	digits := string(bytes.Trim(v, `"`))
	number, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, invalid("%s is out of range", quote(digits))
	case err != nil:
		return 0, invalid("%s is not a whole number", quote(digits))
	}
	return int32(number), nil
}

func readDelay(v value) (*durationpb.Duration, *refusal) {
	delay, r := v.duration()
	return durationpb.New(delay), r
}

func readOptional[T int32 | hookwheelv1.RetryPreset](v value, read func(value) (T, *refusal)) (*T, *refusal) {
	if v.absent() {
		return nil, nil
	}
	result, r := read(v)
	return &result, r
}

func readList[T int32 | *durationpb.Duration](v value, read func(value) (T, *refusal)) (list []T, problem *refusal) {
	if v.absent() {
		return nil, nil
	}
	if v[0] != '[' {
		return nil, v.wrongKind("an array")
	}
	d := newDocument(v)
	err := d.each(func() error {
		element, err := d.value()
		if err == nil {
			item, r := read(element)
			list, problem = append(list, item), cmp.Or(problem, r)
		}
		return err
	})
	if err != nil {
		return nil, d.syntaxError(err)
	}
	return list, problem
}
