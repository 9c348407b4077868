package egress

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
)

// hangingResolver never answers for a name that begins with "hangs".
type hangingResolver struct{}

func (hangingResolver) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	if strings.HasPrefix(host, "hangs") {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
}

func TestNamesThatHangLeaveRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := NewGuard()
		loud, quiet := new(Policy).ForProject([16]byte{1}), new(Policy).ForProject([16]byte{2})
		resolve := func(policy *Policy, host string) error {
			_, err := guard.Resolve(t.Context(), policy, Destination{Host: host, Port: 443, TLS: true}, hangingResolver{})
			return err
		}
		if err := resolve(loud, "proven.test"); err != nil {
			t.Fatal(err)
		}
		for n := range 2 * mostLookups {
			go func() { _ = resolve(loud, fmt.Sprintf("hangs%d.test", n)) }()
		}
		synctest.Wait()
		if status := guard.LookupStatus(); status.Waiting < mostLookups || status.Loudest.Project != loud.Project() {
			t.Errorf("status is %+v", status)
		}
		// If either had to wait, the test would end in a deadlock.
		if err := resolve(quiet, "new.test"); err != nil {
			t.Errorf("another project's name: %v", err)
		}
		if err := resolve(loud, "proven.test"); err != nil {
			t.Errorf("a name of the same project that has resolved before: %v", err)
		}
	})
}
