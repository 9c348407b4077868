package catalog

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/routing"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestOtherChangesGoOnWhileRulesCompile(t *testing.T) {
	f := newFixture(t)
	const count = 8
	for i := range count {
		f.change(addEndpoint(fmt.Sprint("e", i)))
	}
	began, refused := make(chan struct{}), make(chan error, 1)
	begin := sync.OnceFunc(func() { close(began) })
	go func() {
		refused <- f.try(func(s *Scope) (err error) {
			begin()
			for i := range count {
				// Each of these takes a worker's whole time limit.
				source := fmt.Sprint("function transform(e){return e};", i, ";", strings.Repeat(`/\p{RGI_Emoji}/v;`, 800))
				err = errors.Join(err, editEndpoint(fmt.Sprint("e", i), &hookwheelv1.Endpoint{Transform: &source})(s))
			}
			return err
		})
	}()
	<-began
	f.change(addChannel("meanwhile"))
	select {
	case err := <-refused:
		t.Fatalf("the other change waited for the rules, which gave %v", err)
	default:
	}
	if wrong, ok := errors.AsType[*routing.FieldError](<-refused); !ok || wrong.Field != "transform" {
		t.Errorf("got the refusal %v", wrong)
	}
	if got := f.routedEndpoint("e0").Transform; got != "" {
		t.Errorf("the refused transform was saved: %.40s", got)
	}
}

func TestRulesAreSavedOnlyOnceTheyCompile(t *testing.T) {
	f := newFixture(t)
	f.change(addEndpoint("e"))
	f.change(editEndpoint("e", &hookwheelv1.Endpoint{Filter: new("true"), Transform: new("var transform")}))
	err := f.try(editEndpoint("e", &hookwheelv1.Endpoint{Filter: new("1 +")}))
	if err == nil || !strings.HasPrefix(err.Error(), "filter: line 1") {
		t.Errorf("got the refusal %v", err)
	}
	if saved := f.routedEndpoint("e"); saved.Filter != "true" || saved.Transform != "var transform" {
		t.Errorf("saved %q and %q", saved.Filter, saved.Transform)
	}
}
