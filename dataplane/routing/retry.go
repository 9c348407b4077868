package routing

import (
	"cmp"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
	"github.com/hookwheel/hookwheel/sched"
)

// The range of the time limit on one attempt.
const (
	MinTimeout = time.Second
	MaxTimeout = 30 * time.Second
)

// These are the default presets for direct endpoints and for jobs.
const (
	directPreset = sched.Exponential
	jobPreset    = sched.Ladder
)

// retry compiles a policy. It returns nil if there is none, or a bad one.
func (c *checker) retry(message *hookwheelv1.RetryPolicy, fallback sched.Preset) *sched.RetryPolicy {
	if message == nil {
		return nil
	}
	policy, err := sched.NewRetryPolicy(retryOptions(message, fallback))
	if bad, ok := errors.AsType[*sched.PolicyError](err); ok {
		c.refuse("retry."+bad.Field, "%s", bad.Problem)
	}
	return policy
}

// retryOrPreset is retry with the bare preset in place of nil.
func (c *checker) retryOrPreset(message *hookwheelv1.RetryPolicy, fallback sched.Preset) *sched.RetryPolicy {
	return cmp.Or(c.retry(message, fallback), fallback.Policy())
}

func retryOptions(message *hookwheelv1.RetryPolicy, fallback sched.Preset) sched.RetryOptions {
	var options sched.RetryOptions // An unknown preset stays zero, and is refused.
	switch message.GetPreset() {
	case hookwheelv1.RetryPreset_RETRY_PRESET_UNSPECIFIED:
		options.Preset = fallback
	case hookwheelv1.RetryPreset_RETRY_PRESET_EXPONENTIAL:
		options.Preset = sched.Exponential
	case hookwheelv1.RetryPreset_RETRY_PRESET_LADDER:
		options.Preset = sched.Ladder
	case hookwheelv1.RetryPreset_RETRY_PRESET_EXTENDED:
		options.Preset = sched.Extended
	}
	if message.MaxAttempts != nil {
		options.MaxAttempts = new(int(message.GetMaxAttempts()))
	}
	if message.InitialDelay != nil {
		options.InitialDelay = new(message.GetInitialDelay().AsDuration())
	}
	for _, delay := range message.GetSchedule() {
		options.Schedule = append(options.Schedule, delay.AsDuration())
	}
	for _, status := range message.GetStopStatuses() {
		options.StopStatuses = append(options.StopStatuses, int(status))
	}
	return options
}

// KeepsTrying returns how long a policy keeps trying a direct endpoint, or nil
// if the policy is not valid.
func KeepsTrying(message *hookwheelv1.RetryPolicy) *hookwheelv1.RetrySpan {
	var c checker
	policy := c.retryOrPreset(message, directPreset)
	if c.err != nil {
		return nil
	}
	return spanOf(policy)
}

// EffectiveRetry returns the policy and timeout that an endpoint uses for a
// channel's events, as [Table.Retry] does. The channel may be nil.
func EffectiveRetry(endpoint *hookwheelv1.Endpoint, channel *hookwheelv1.Channel, project *hookwheelv1.Project) (*hookwheelv1.RetryPolicy, time.Duration) {
	var c checker
	policy := cmp.Or(
		c.retry(endpoint.GetRetry(), presetOf(endpoint)),
		c.retry(channel.GetRetry(), presetOf(endpoint)),
		c.retryOrPreset(project.GetRetry(), presetOf(endpoint)),
	)
	return ShowRetry(policy), c.duration("timeout", endpoint.GetTimeout(), policy.Timeout(), MinTimeout, MaxTimeout)
}

// ShowRetry spells a policy out, with how long it keeps trying. Saved as it
// is, the message gives the same policy.
func ShowRetry(policy *sched.RetryPolicy) *hookwheelv1.RetryPolicy {
	message := &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(policy.MaxAttempts())), KeepsTrying: spanOf(policy)}
	switch policy.Preset() {
	case sched.Exponential:
		message.Preset = hookwheelv1.RetryPreset_RETRY_PRESET_EXPONENTIAL.Enum()
	case sched.Ladder:
		message.Preset = hookwheelv1.RetryPreset_RETRY_PRESET_LADDER.Enum()
	case sched.Extended:
		message.Preset = hookwheelv1.RetryPreset_RETRY_PRESET_EXTENDED.Enum()
	}
	for _, delay := range policy.Schedule() {
		message.Schedule = append(message.Schedule, durationpb.New(delay))
	}
	if message.Schedule == nil {
		message.InitialDelay = durationpb.New(policy.InitialDelay())
	}
	for _, status := range policy.StopStatuses() {
		message.StopStatuses = append(message.StopStatuses, int32(status))
	}
	return message
}

func spanOf(policy *sched.RetryPolicy) *hookwheelv1.RetrySpan {
	least, most := policy.Span()
	return &hookwheelv1.RetrySpan{Attempts: int32(policy.MaxAttempts()), AtLeast: durationpb.New(least), AtMost: durationpb.New(most)}
}
