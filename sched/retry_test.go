package sched

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustPolicy(t *testing.T, o RetryOptions) *RetryPolicy {
	t.Helper()
	p, err := NewRetryPolicy(o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func durations(t *testing.T, text string) (list []time.Duration) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		d, err := time.ParseDuration(word)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, d)
	}
	return list
}

func TestDelays(t *testing.T) {
	for name, c := range map[string]struct {
		options     RetryOptions
		timeout     time.Duration
		least, most string // most is empty without jitter
	}{
		"exponential": {RetryOptions{Preset: Exponential}, 10 * time.Second, "15s 30s 1m 2m 4m 8m 16m", "30s 1m 2m 4m 8m 16m 32m"},
		"ladder":      {RetryOptions{Preset: Ladder}, 30 * time.Second, "1m 1m 2m 5m 10m 20m 20m 60m 60m", ""},
		"extended": {RetryOptions{Preset: Extended}, 10 * time.Second,
			"15s 30s 1m 2m 4m 8m 16m 32m 64m 128m 256m 6h 6h 6h 6h 6h 6h 6h 6h",
			"30s 1m 2m 4m 8m 16m 32m 64m 128m 256m 6h 6h 6h 6h 6h 6h 6h 6h 6h"},
		"no retries":       {RetryOptions{Preset: Ladder, MaxAttempts: new(1)}, 30 * time.Second, "", ""},
		"longer ladder":    {RetryOptions{Preset: Ladder, MaxAttempts: new(12)}, 30 * time.Second, "1m 1m 2m 5m 10m 20m 20m 1h 1h 1h 1h", ""},
		"scaled ladder":    {RetryOptions{Preset: Ladder, InitialDelay: new(time.Hour)}, 30 * time.Second, "1h 1h 2h 5h 10h 20h 20h 24h 24h", ""},
		"initial delay":    {RetryOptions{Preset: Exponential, InitialDelay: new(2 * time.Second), MaxAttempts: new(4)}, 10 * time.Second, "1s 2s 4s", "2s 4s 8s"},
		"beyond the cap":   {RetryOptions{Preset: Exponential, InitialDelay: new(20 * time.Hour), MaxAttempts: new(3)}, 10 * time.Second, "10h 20h", "20h 20h"},
		"schedule":         {RetryOptions{Preset: Exponential, Schedule: durations(t, "0s 1m 24h")}, 10 * time.Second, "0s 1m 24h", ""},
		"schedule repeats": {RetryOptions{Preset: Ladder, Schedule: durations(t, "1s 5s"), MaxAttempts: new(5)}, 30 * time.Second, "1s 5s 5s 5s", ""},
		"schedule cut":     {RetryOptions{Preset: Ladder, Schedule: durations(t, "1s 5s"), MaxAttempts: new(2)}, 30 * time.Second, "1s", ""},
	} {
		p := mustPolicy(t, c.options)
		if c.most == "" {
			c.most = c.least
		}
		var least, most []time.Duration
		var leastSum, mostSum time.Duration
		for n := 1; n < p.MaxAttempts(); n++ {
			least, most = append(least, p.Delay(n, 0, 0)), append(most, p.Delay(n, 0, 1))
			leastSum, mostSum = leastSum+least[n-1], mostSum+most[n-1]
		}
		if !slices.Equal(least, durations(t, c.least)) || !slices.Equal(most, durations(t, c.most)) || p.Timeout() != c.timeout {
			t.Errorf("%s: delays from %v to %v, timeout %s", name, least, most, p.Timeout())
		}
		if from, to := p.Span(); from != leastSum || to != mostSum {
			t.Errorf("%s: spans %s to %s, want %s to %s", name, from, to, leastSum, mostSum)
		}
	}
}

func TestExponentialMatchesRepeatedDoubling(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 200 {
		initial := MinInitialDelay + anySpan(random)%exponentialCap
		p := mustPolicy(t, RetryOptions{Preset: Exponential, InitialDelay: &initial, MaxAttempts: new(MaxAttempts)})
		for n, full := 1, initial; n < MaxAttempts; n, full = n+1, min(2*full, MaxDelay) {
			jitter := random.Float64()
			want := min(full/2+time.Duration(jitter*float64(full/2)), exponentialCap)
			if got := p.Delay(n, 0, jitter); (got - want).Abs() > time.Microsecond {
				t.Fatalf("from %s, retry %d with jitter %v waits %s, want %s", initial, n, jitter, got, want)
			}
		}
	}
}

func TestStops(t *testing.T) {
	p := mustPolicy(t, RetryOptions{Preset: Ladder, StopStatuses: []int{422, 400, 422}})
	if !p.Stops(400) || !p.Stops(422) || p.Stops(500) || p.Stops(0) || !slices.Equal(p.StopStatuses(), []int{400, 422}) {
		t.Errorf("stops at %v", p.StopStatuses())
	}
}

func TestBadPoliciesNameTheField(t *testing.T) {
	for _, c := range []struct {
		field   string
		options RetryOptions
	}{
		{"preset", RetryOptions{}},
		{"preset", RetryOptions{Preset: 9}},
		{"max_attempts", RetryOptions{Preset: Ladder, MaxAttempts: new(0)}},
		{"max_attempts", RetryOptions{Preset: Ladder, MaxAttempts: new(101)}},
		{"initial_delay", RetryOptions{Preset: Ladder, InitialDelay: new(time.Duration(0))}},
		{"initial_delay", RetryOptions{Preset: Ladder, InitialDelay: new(MaxDelay + 1)}},
		{"initial_delay", RetryOptions{Preset: Ladder, InitialDelay: new(time.Second), Schedule: durations(t, "1s")}},
		{"schedule", RetryOptions{Preset: Ladder, Schedule: make([]time.Duration, 100)}},
		{"schedule[1]", RetryOptions{Preset: Ladder, Schedule: durations(t, "1s -1s")}},
		{"schedule[0]", RetryOptions{Preset: Ladder, Schedule: durations(t, "24h1s")}},
		{"stop_statuses[1]", RetryOptions{Preset: Ladder, StopStatuses: []int{400, 204}}},
		{"stop_statuses[0]", RetryOptions{Preset: Ladder, StopStatuses: []int{600}}},
	} {
		_, err := NewRetryPolicy(c.options)
		if refusal, ok := errors.AsType[*PolicyError](err); !ok || refusal.Field != c.field {
			t.Errorf("%+v: got %v, want an error about %s", c.options, err, c.field)
		}
	}
	if p := mustPolicy(t, RetryOptions{Preset: Ladder, Schedule: make([]time.Duration, 99)}); p.MaxAttempts() != 100 {
		t.Errorf("the longest schedule allows %d attempts", p.MaxAttempts())
	}
}

func TestRetryAfter(t *testing.T) {
	now := epoch()
	p := mustPolicy(t, RetryOptions{Preset: Exponential, Schedule: durations(t, "1s 2h")})
	for value, want := range map[string]time.Duration{
		"2":    2 * time.Second,
		" 07 ": 7 * time.Second,
		now.Add(90 * time.Second).Format(http.TimeFormat):                  90 * time.Second,
		now.Add(91 * time.Second).Format(time.ANSIC):                       91 * time.Second,
		now.Add(92 * time.Second).Format("Monday, 02-Jan-06 15:04:05 GMT"): 92 * time.Second,
		now.Add(-time.Minute).Format(http.TimeFormat):                      time.Second,
		"Fri, 31 Dec 9999 23:59:59 GMT":                                    time.Hour,

		"9999999999":            time.Hour,
		strings.Repeat("9", 40): time.Hour,
		"0":                     time.Second,
		"-1":                    time.Second,
		"2.5":                   2500 * time.Millisecond,
		"9999 soon":             time.Second,
		"soon":                  time.Second,
		"":                      time.Second,
	} {
		hint := ParseRetryAfter([]byte(value), now)
		if got := p.Delay(1, hint, 0); got != want {
			t.Errorf("Retry-After %q: waits %s, want %s", value, got, want)
		}
		if got := p.Delay(2, hint, 0); got != 2*time.Hour {
			t.Errorf("Retry-After %q changed a longer backoff to %s", value, got)
		}
	}
	if got := p.Delay(1, 5*time.Hour, 0); got != time.Hour {
		t.Errorf("a hint of 5h waits %s", got)
	}
}
