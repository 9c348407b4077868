package catalog

import (
	"github.com/hookwheel/hookwheel/dataplane/rules"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// CheckRules compiles an endpoint's filter and transform, unless old, which may
// be nil, already has the same.
func CheckRules(endpoint, old *hookwheelv1.Endpoint) error {
	if endpoint.GetFilter() != old.GetFilter() {
		if err := rules.CheckFilter(endpoint.GetFilter()); err != nil {
			return invalid("filter", "%v", err)
		}
	}
	if endpoint.GetTransform() != old.GetTransform() {
		if err := rules.CheckTransform(endpoint.GetTransform()); err != nil {
			return invalid("transform", "%v", err)
		}
	}
	return nil
}

type ruleSources struct{ filter, transform string }

// checkRulesOnce is CheckRules for a transaction in which thousands of endpoints
// may share their rules.
func (s *Scope) checkRulesOnce(endpoint, old *hookwheelv1.Endpoint) error {
	sources := ruleSources{endpoint.GetFilter(), endpoint.GetTransform()}
	if s.soundRules[sources] {
		return nil
	}
	if s.soundRules == nil {
		s.soundRules = make(map[ruleSources]bool)
	}
	err := CheckRules(endpoint, old)
	s.soundRules[sources] = err == nil
	return err
}
