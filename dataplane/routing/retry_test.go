package routing

import (
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestTheMostSpecificPolicyAppliesWhole(t *testing.T) {
	const project = `"retry": {"preset": "RETRY_PRESET_LADDER", "stop_statuses": [400]}`
	const channel = `"retry": {"schedule": ["1s", "2s"]}`
	for _, c := range []struct {
		project, channel, endpoint string
		attempts                   int
		timeout                    time.Duration
		stops                      bool
	}{
		{"", "", "", 8, 10 * time.Second, false},
		{project, "", "", 10, 30 * time.Second, true},
		{project, "", `"timeout": "5s"`, 10, 5 * time.Second, true},
		{project, channel, "", 3, 10 * time.Second, false},
		{project, channel, `"retry": {}`, 8, 10 * time.Second, false},
		{project, channel, `"retry": {"preset": "RETRY_PRESET_EXTENDED"}`, 20, 10 * time.Second, false},
	} {
		update := oneOfEach(t, c.project, c.channel, c.endpoint)
		table := apply(t, NewTable(), update)
		policy, timeout := table.Retry(table.Endpoint(numbered(theEndpoint)), numbered(theChannel))
		if policy.MaxAttempts() != c.attempts || timeout != c.timeout || policy.Stops(400) != c.stops {
			t.Errorf("%+v: got %+v and a timeout of %s", c, policy, timeout)
		}
		shown, shownTimeout := EffectiveRetry(update.Endpoints[0].Message, update.Channels[0].Message, update.Projects[0].Message)
		if !proto.Equal(shown, ShowRetry(policy)) || shownTimeout != timeout {
			t.Errorf("%+v: shown as %v with a timeout of %s", c, shown, shownTimeout)
		}
		var checks checker
		if saved := checks.retry(shown, jobPreset); !reflect.DeepEqual(saved, policy) {
			t.Errorf("%+v: saving what is shown gives %+v, %v", c, saved, checks.err)
		}
	}
}

func TestRetryOutlivesTheChannelAndProject(t *testing.T) {
	table := apply(t, NewTable(), oneOfEach(t, `"retry": {"max_attempts": 2}`, `"retry": {"max_attempts": 3}`, ""))
	e := table.Endpoint(numbered(theEndpoint))
	if policy, _ := table.Retry(e, numbered(99)); policy.MaxAttempts() != 2 {
		t.Errorf("without the channel there are %d attempts", policy.MaxAttempts())
	}
	if policy, _ := apply(t, table, Update{Reset: true}).Retry(e, numbered(theChannel)); policy.MaxAttempts() != 8 {
		t.Errorf("without the project there are %d attempts", policy.MaxAttempts())
	}
}

func TestJobRetry(t *testing.T) {
	for _, c := range []struct {
		project        string
		own            *hookwheelv1.RetryPolicy
		ownTimeout     time.Duration
		attempts       int
		first, timeout time.Duration
	}{
		{"", nil, 0, 10, time.Minute, 30 * time.Second},
		{`"retry": {"max_attempts": 4}`, nil, time.Second, 4, time.Minute, time.Second},
		{`"retry": {"preset": "RETRY_PRESET_EXPONENTIAL"}`, nil, 0, 8, 30 * time.Second, 10 * time.Second},
		{`"retry": {"preset": "RETRY_PRESET_EXPONENTIAL"}`, &hookwheelv1.RetryPolicy{MaxAttempts: new(int32(2))}, 0, 2, time.Minute, 30 * time.Second},
	} {
		policy, timeout, err := projectWith(t, c.project).JobRetry(c.own, c.ownTimeout)
		if err != nil || policy.MaxAttempts() != c.attempts || policy.InitialDelay() != c.first || timeout != c.timeout {
			t.Errorf("%+v: got %+v, %s, %v", c, policy, timeout, err)
		}
	}
	verdicts{`"max_attempts": 101`: "retry.max_attempts", ``: "timeout"}.sendError(t, func(fields string) error {
		_, _, err := projectWith(t, "").JobRetry(with(t, &hookwheelv1.RetryPolicy{}, fields), 31*time.Second)
		return err
	})
}

func TestKeepsTrying(t *testing.T) {
	for policy, span := range map[string]string{
		``:                                `"attempts": 8, "at_least": "1905s", "at_most": "3810s"`,
		`"preset": "RETRY_PRESET_LADDER"`: `"attempts": 10, "at_least": "10740s", "at_most": "10740s"`,
		`"schedule": ["1s", "60s"]`:       `"attempts": 3, "at_least": "61s", "at_most": "61s"`,
	} {
		if got := KeepsTrying(with(t, &hookwheelv1.RetryPolicy{}, policy)); !proto.Equal(got, with(t, &hookwheelv1.RetrySpan{}, span)) {
			t.Errorf("%s: got %v", policy, got)
		}
	}
	if got := KeepsTrying(with(t, &hookwheelv1.RetryPolicy{}, `"max_attempts": 0`)); got != nil {
		t.Errorf("a bad policy keeps trying for %v", got)
	}
}
