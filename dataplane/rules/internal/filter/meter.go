package filter

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/hookwheel/hookwheel/dataplane/ids"
)

// Costs are in units of about one byte compared. Nothing allocates more than a
// few bytes for each unit that it pays.
const (
	costLimit = 16 << 20
	// heavyCost is the cost from which an evaluation must wait for a slot in the gate.
	heavyCost = costLimit / 32
	// Each filter of an event may spend ownCost. What they spend beyond that comes
	// out of one sharedCost, so cheap filters never run out, however many there are.
	ownCost    = costLimit / 256
	sharedCost = 4 * costLimit

	stepCost     = 64 // One node of an expression, or one member of a JSON value.
	itemCost     = 8  // One item of a list or map that is only passed over.
	copyRate     = 16 // For each byte of an operand that may be copied.
	bytesPerUnit = 16 // Of JSON that is scanned.
	timeZoneCost = 50_000
)

// measure says which size of an operand an operation's cost follows.
type measure int

const (
	flat    measure = iota // None.
	length                 // That of text; lists and maps are free.
	shallow                // That of text, or the number of items.
	deep                   // All that it contains.
)

// meter counts the cost of one event's filters. It is passed to CEL as a variable.
type meter struct {
	ref.Val
	spent int64 // By the filter that is running.
	drawn int64 // From sharedCost, by those before it.

	gate    *Gate
	project ids.ID
	heavy   bool
}

// begin settles the cost of the last filter, and starts counting for the next.
func (m *meter) begin() {
	m.drawn += max(m.spent-ownCost, 0)
	m.spent = 0
}

// spend ends the evaluation if it cannot afford the cost. An error value would
// not, since CEL's logical operators and loops carry on past those.
func (m *meter) spend(cost int64) {
	switch spent := m.spent + cost; {
	case spent > costLimit:
		panic(tooCostly("it exceeded the cost limit"))
	case m.drawn+spent > sharedCost+ownCost:
		panic(tooCostly("the channel's filters together exceeded the cost limit for one event"))
	case m.drawn+spent > heavyCost:
		m.becomeHeavy()
	}
	m.spent += cost
}

func tooCostly(message string) interpreter.EvalCancelledError {
	return interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: message}
}

func (m *meter) becomeHeavy() {
	if !m.heavy {
		m.gate.Enter(m.project)
		m.heavy = true
	}
}

// pay takes a meter, a measure, a rate and an operand, and returns the operand.
func pay(args ...ref.Val) ref.Val {
	args[0].(*meter).spendOn(args[3], measure(args[1].(types.Int)), int64(args[2].(types.Int)))
	return args[3]
}

func (m *meter) spendOn(operand ref.Val, by measure, rate int64) {
	if by == flat {
		m.spend(rate)
		return
	}
	switch operand := operand.(type) {
	case types.String:
		m.spend(rate * int64(len(operand)))
	case types.Bytes:
		m.spend(rate * int64(len(operand)))
	case container:
		if size, _ := operand.Size().(types.Int); by != length {
			m.spend(rate * itemCost * int64(size))
		}
		if by == deep {
			m.spendOnItems(operand, rate)
		}
	}
}

// container is a list or a map.
type container interface {
	traits.Sizer
	traits.Iterable
	traits.Indexer
}

func (m *meter) spendOnItems(operand container, rate int64) {
	_, isMap := operand.(traits.Mapper)
	for items := operand.Iterator(); items.HasNext() == types.True; {
		item := items.Next()
		m.spend(rate * stepCost)
		m.spendOn(item, deep, rate)
		if isMap {
			m.spendOn(operand.Get(item), deep, rate)
		}
	}
}
