package egress

import "testing"

func TestWithLoopbackOpensNothingElse(t *testing.T) {
	resolver := stubResolver{"local.test": "127.0.0.1 ::1", "public.test": "93.184.215.14", "inner.test": "10.1.2.3"}
	stored := newTestPolicy(t, false, "10.0.0.0/8", "")
	policy, guard := stored.WithLoopback(), NewGuard()
	if err := guard.SetOwnAddresses(t.Context(), resolver, "127.0.0.1:7871"); err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]Rule{
		"http://127.0.0.1:3000":  public,
		"https://[::1]:3000":     public,
		"http://local.test:3000": public,
		"https://inner.test":     public,
		"http://inner.test":      RulePlainHTTP,
		"http://public.test":     RulePlainHTTP,
		"http://93.184.215.14":   RulePlainHTTP,
		"http://127.0.0.1:7871":  RuleOwnPort,
	} {
		if got := ruleIn(t, guard.CheckURL(t.Context(), policy, url, resolver)); got != want {
			t.Errorf("%s: rule %q, want %q", url, got, want)
		}
	}
	if stored.HasLoopback() || stored.Key() == policy.Key() {
		t.Error("the two policies cannot be told apart")
	}
}
