package ids

import (
	"strings"
	"testing"
	"time"
)

func TestIDsAndTheirTextIncreaseWhenTheClockStepsBackALittle(t *testing.T) {
	var generator Generator
	now := time.UnixMilli(1_800_000_000_000)
	last := generator.New(now, 9)
	if !last.Time().Equal(now) || last.Partition() != 9 {
		t.Fatalf("id says %v in partition %d", last.Time(), last.Partition())
	}
	for i := range 100_000 {
		id := generator.New(now.Add(-time.Duration(i)*100*time.Microsecond), uint16(i%4))
		if id.Compare(last) <= 0 || Event.Format(id) <= Event.Format(last) {
			t.Fatalf("%s follows %s", Event.Format(id), Event.Format(last))
		}
		last = id
	}
}

func TestIDsFollowAWrongClockThatIsPutRight(t *testing.T) {
	var generator Generator
	now := time.UnixMilli(1_800_000_000_000)
	generator.New(now.Add(40*24*time.Hour), 0)
	if id := generator.New(now, 0); !id.Time().Equal(now) {
		t.Fatalf("the id says %v at %v", id.Time(), now)
	}
}

func TestParseTakesOnlyOurExactShape(t *testing.T) {
	id := new(Generator).New(time.Now(), 3)
	text := Endpoint.Format(id)
	if got, ok := Endpoint.Parse(text); !ok || got != id {
		t.Fatalf("Parse(%q) = %x, %v", text, got, ok)
	}
	last := len(text) - 1
	for _, bad := range []string{"", "ep_", "ep_billing", text + "0", text[:last], text[:last] + "1", text[:last] + "\n",
		strings.ToUpper(text), Channel.Format(id), "ep_" + strings.Repeat("0", textLength)} {
		if _, ok := Endpoint.Parse(bad); ok {
			t.Errorf("Parse(%q) succeeded", bad)
		}
	}
}

func TestDerivedIDsAreDistinctAndKeepTheMoment(t *testing.T) {
	event := assemble(77<<counterBits, 1, randomMask-5) // The random part wraps around.
	seen := map[ID]bool{event: true}
	for n := range uint32(1000) {
		id := event.Derive(n, 1)
		if seen[id] || id.Partition() != 1 || id.UnixMilli() != 77 {
			t.Fatalf("recipient %d got %x", n, id)
		}
		seen[id] = true
	}
}
