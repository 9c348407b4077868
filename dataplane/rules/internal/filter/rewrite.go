package filter

import (
	"regexp/syntax"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
)

// No expression can contain these names.
const (
	// typeVariable stands for `type`, which CEL has taken for the type of types.
	typeVariable  = "@type"
	meterVariable = "@meter"
	payFunction   = "@pay"
)

// maxPatternSteps bounds the regular expressions of one filter together.
const maxPatternSteps = 10_000

type rewriter struct {
	make         ast.ExprFactory
	lastID       int64
	patternSteps int
	issues       *cel.Issues
}

// addPayments changes a parsed expression so that whatever can cost more than
// its own text is paid for first.
func addPayments(tree *cel.Ast) *cel.Issues {
	parsed := tree.NativeRep()
	r := &rewriter{
		make:   ast.NewExprFactory(),
		lastID: ast.MaxID(parsed),
		issues: cel.NewIssuesWithSourceInfo(common.NewErrors(tree.Source()), parsed.SourceInfo()),
	}
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(r.rewrite))
	return r.issues
}

func (r *rewriter) rewrite(e ast.Expr) {
	switch e.Kind() {
	case ast.IdentKind:
		e.SetKindCase(r.make.NewIdent(e.ID(), rename(e.AsIdent())))
	case ast.CallKind:
		r.rewriteCall(e)
	case ast.MapKind:
		r.rewriteMap(e)
	case ast.ComprehensionKind:
		r.rewriteLoop(e)
	case ast.StructKind:
		r.issues.ReportErrorAtID(e.ID(), "a filter cannot make messages")
	default:
	}
}

func rename(variable string) string {
	if variable == "type" {
		return typeVariable
	}
	return variable
}

func (r *rewriter) newID() int64 {
	r.lastID++
	return r.lastID
}

func (r *rewriter) paid(operand ast.Expr, by measure, rate int) ast.Expr {
	return r.make.NewCall(r.newID(), payFunction,
		r.make.NewIdent(r.newID(), meterVariable),
		r.make.NewLiteral(r.newID(), types.Int(by)),
		r.make.NewLiteral(r.newID(), types.Int(rate)),
		operand)
}

// paidUnlessConstant leaves a constant to the cost of the loop that it is in.
func (r *rewriter) paidUnlessConstant(operand ast.Expr, by measure, rate int) ast.Expr {
	if isConstant(operand) {
		return operand
	}
	return r.paid(operand, by, rate)
}

func isConstant(e ast.Expr) bool {
	if e.Kind() == ast.ListKind {
		return !slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return !isConstant(item) })
	}
	return e.Kind() == ast.LiteralKind
}

func (r *rewriter) rewriteCall(e ast.Expr) {
	call := e.AsCall()
	if !call.IsMemberFunction() {
		operands := slices.Clone(call.Args())
		if call.FunctionName() == operators.Index && operands[0].AsIdent() == "headers" {
			r.checkHeaderName(operands[1])
		}
		r.payForOperands(call.FunctionName(), operands)
		e.SetKindCase(r.make.NewCall(e.ID(), call.FunctionName(), operands...))
		return
	}
	operands := append([]ast.Expr{call.Target()}, call.Args()...)
	r.payForOperands(call.FunctionName(), operands)
	e.SetKindCase(r.make.NewMemberCall(e.ID(), call.FunctionName(), operands[0], operands[1:]...))
}

func (r *rewriter) payForOperands(function string, operands []ast.Expr) {
	payAll := func(by measure, rate int) {
		for i, operand := range operands {
			operands[i] = r.paidUnlessConstant(operand, by, rate)
		}
	}
	binary := len(operands) == 2
	switch {
	case isOneOf(function, operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.NotStrictlyFalse):
	case function == operators.Add && operands[0].AsIdent() == r.make.AccuIdentName():
		// A macro appends to its result in place.
	case isOneOf(function, operators.Equals, operators.NotEquals, overloads.StartsWith, overloads.EndsWith):
		// A comparison ends with its shorter side.
		if !slices.ContainsFunc(operands, isConstant) {
			payAll(deep, 1)
		}
	case function == operators.In && isConstant(operands[0]):
		payAll(shallow, sizeOf(operands[0])/itemCost)
	case function == operators.In:
		if !isConstant(operands[1]) {
			payAll(deep, 1)
		}
	case function == operators.Index:
		operands[1] = r.paidUnlessConstant(operands[1], shallow, copyRate)
	case function == overloads.Matches && binary:
		operands[0] = r.paid(operands[0], length, 2*r.checkPattern(operands[1]))
	case function == overloads.Size, function == overloads.Contains && binary && isConstant(operands[1]):
		payAll(length, 1)
	case strings.HasPrefix(function, "get") && binary:
		// getHours and its kind read the time zone from a file.
		payAll(shallow, copyRate)
		operands[0] = r.paid(operands[0], flat, timeZoneCost)
	default:
		payAll(shallow, copyRate)
	}
}

// checkHeaderName refuses a filter that could only ever find nothing.
func (r *rewriter) checkHeaderName(key ast.Expr) {
	name, _ := key.AsLiteral().(types.String)
	if lower := strings.ToLower(string(name)); lower != string(name) {
		r.issues.ReportErrorAtID(key.ID(), "headers have lower-case names: write %q", lower)
	}
}

func isOneOf(function string, names ...string) bool { return slices.Contains(names, function) }

func (r *rewriter) rewriteMap(e ast.Expr) {
	var entries []ast.EntryExpr
	for _, entry := range e.AsMap().Entries() {
		pair := entry.AsMapEntry()
		// Without dyn, each {x: x} in a chain would double the type that the checker builds.
		key := r.make.NewCall(r.newID(), overloads.TypeConvertDyn, r.paidUnlessConstant(pair.Key(), shallow, copyRate))
		entries = append(entries, r.make.NewMapEntry(entry.ID(), key, pair.Value(), pair.IsOptional()))
	}
	e.SetKindCase(r.make.NewMap(e.ID(), entries))
}

// rewriteLoop has each round pay for all of the loop's text.
func (r *rewriter) rewriteLoop(e ast.Expr) {
	loop := e.AsComprehension()
	condition := r.paid(loop.LoopCondition(), flat, sizeOf(loop.LoopStep()))
	e.SetKindCase(r.make.NewComprehension(e.ID(), r.paid(loop.IterRange(), shallow, 1), rename(loop.IterVar()),
		loop.AccuVar(), loop.AccuInit(), condition, loop.LoopStep(), loop.Result()))
}

// sizeOf returns the cost of an expression's own nodes and literals.
func sizeOf(e ast.Expr) (cost int) {
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(node ast.Expr) {
		cost += stepCost
		switch literal := node.AsLiteral().(type) {
		case types.String:
			cost += len(literal)
		case types.Bytes:
			cost += len(literal)
		}
	}))
	return cost
}

// checkPattern returns the most steps that a pattern can take for each byte of text.
func (r *rewriter) checkPattern(pattern ast.Expr) int {
	text, isText := pattern.AsLiteral().(types.String)
	if !isText {
		r.issues.ReportErrorAtID(pattern.ID(), "the pattern of matches must be a string in quotes")
		return 0
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		r.issues.ReportErrorAtID(pattern.ID(), "%v", err)
		return 0
	}
	steps := stepsOf(parsed)
	if r.patternSteps += steps; r.patternSteps > maxPatternSteps {
		r.issues.ReportErrorAtID(pattern.ID(), "the patterns repeat too much: they come to %d steps, and the limit is %d", r.patternSteps, maxPatternSteps)
	}
	return steps
}

func stepsOf(pattern *syntax.Regexp) int {
	steps := 1
	if pattern.Op == syntax.OpLiteral {
		steps = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		steps += stepsOf(part)
	}
	if pattern.Op == syntax.OpRepeat {
		steps *= max(pattern.Min, pattern.Max, 1)
	}
	return steps
}
