package filter

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// Verdict is a filter's result for an event, with the reason if it does not match.
type Verdict struct {
	Matches bool
	// Absent says that it read a field which the event lacks.
	Absent bool
	// Field is that field as the filter writes it, such as body.items[0].sku. It is empty if the
	// filter computes the name, so it never contains an event's value.
	Field string
}

// Judge is Compile and Matches, but also says why an event does not match.
func Judge(source string, subject *Subject) (Verdict, error) {
	matches, err := compileAndEvaluate(source, subject)
	if isAbsence(err) {
		return Verdict{Absent: true, Field: absentField(source, err, subject)}, nil
	}
	return Verdict{Matches: matches}, err
}

func compileAndEvaluate(source string, subject *Subject) (bool, error) {
	compiled, err := Compile(source)
	if err != nil {
		return false, err
	}
	return compiled.evaluate(subject)
}

// absentField returns the field of a filter that an error is about. The error
// names only the last key, which several of the filter's fields may end in.
func absentField(source string, absence error, subject *Subject) string {
	const maxTried = 8
	_, key, _ := strings.Cut(absence.Error(), ": ")
	fields := fieldsEndingIn(source, key)
	if len(fields) == 1 {
		return fields[0]
	}
	var ofLoop string
	for _, field := range fields[:min(len(fields), maxTried)] {
		_, err := compileAndEvaluate(field+" == null", subject)
		if isAbsence(err) && err.Error() == absence.Error() {
			return field
		}
		if err != nil && !isAbsence(err) && ofLoop == "" {
			ofLoop = field // It does not compile alone, since it starts with a loop's variable.
		}
	}
	return ofLoop
}

// fieldsEndingIn returns the fields that a filter reads whose last key is a given constant.
func fieldsEndingIn(source, key string) (fields []string) {
	env, err := environment()
	if err != nil {
		return nil
	}
	tree, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if field, last := fieldText(e); field != "" && last == key && !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}))
	return fields
}

// fieldText returns the text and the last key of an expression that is a variable
// followed by constant keys. For any other expression the text is empty.
func fieldText(e ast.Expr) (field, last string) {
	var parent ast.Expr
	var step string
	switch {
	case e.Kind() == ast.IdentKind:
		return e.AsIdent(), ""
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		parent, last = e.AsSelect().Operand(), e.AsSelect().FieldName()
		step = "." + last
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		parent = e.AsCall().Args()[0]
		switch key := e.AsCall().Args()[1].AsLiteral().(type) {
		case types.String:
			last, step = string(key), fmt.Sprintf("[%q]", string(key))
		case types.Int:
			last, step = fmt.Sprint(int64(key)), fmt.Sprintf("[%d]", int64(key))
		}
	}
	if step == "" {
		return "", ""
	}
	if field, _ = fieldText(parent); field == "" {
		return "", ""
	}
	return field + step, last
}
