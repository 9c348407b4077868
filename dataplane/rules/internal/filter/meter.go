package filter

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// Costs are in units of about one byte compared. Nothing allocates more than a
// few bytes for each unit that it pays.
const (
	costLimit = 16 << 20
	// heavyCost is the cost from which an evaluation needs one of the workers for heavy work.
	heavyCost = costLimit / 32

	// On a quick subject, each filter may spend leastCost. One that has not been costly of late may
	// spend up to quickCost, while the event's sharedCost lasts.
	leastCost  = 2 << 10
	quickCost  = 128 << 10
	sharedCost = 4 * quickCost
	// A quick subject's filters may together parse the body this many times over, on top of sharedCost.
	quickPasses = 4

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
//
// A filter's verdict must depend on that filter and the event alone. On a whole subject, each filter
// therefore starts from nothing and pays for its own parsing. On a quick subject they share what is
// parsed, and one that runs out gives no verdict. All that they may spend there is less than costLimit,
// so a verdict that they do reach is the one that the filter would reach alone.
type meter struct {
	ref.Val
	turn  turn
	quick bool

	spent, limit       int64 // By the filter that is running.
	drawn              int64 // From sharedCost, by those before it.
	total              int64 // By all of them, parsing included.
	parsed, parseLimit int64 // On a quick subject.
	ranOut             bool  // The running filter has been stopped at a limit.
}

// begin settles the cost of the last filter, and starts counting for the next.
func (m *meter) begin(wasCostly bool) {
	m.drawn += max(m.spent-leastCost, 0)
	switch m.spent, m.ranOut = 0, false; {
	case !m.quick:
		m.limit, m.total = costLimit, 0
		m.turn.beginLight()
	case wasCostly:
		m.limit = leastCost
	default:
		m.limit = min(leastCost+sharedCost-m.drawn, quickCost)
	}
}

// spend ends the evaluation if it cannot afford the cost. An error value would
// not, since CEL's logical operators and loops carry on past those.
func (m *meter) spend(cost int64) { m.charge(&m.spent, m.limit, cost) }

func (m *meter) spendOnParsing(cost int64) {
	if m.quick {
		m.charge(&m.parsed, m.parseLimit, cost)
	} else {
		m.spend(cost)
	}
}

func (m *meter) charge(spent *int64, limit, cost int64) {
	if *spent+cost > limit {
		m.ranOut = true
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "it exceeded the cost limit"})
	}
	*spent += cost
	if m.total += cost; m.total > heavyCost {
		m.turn.requireHeavy()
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
