// Package secretcheck finds the mistakes that people make in giving a secret: a
// final newline, invisible characters, quotes that no shell removed, and the name
// of a variable in place of its value. Its errors never quote the text. It is not
// for use outside Hookwheel.
package secretcheck

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const (
	// variable is how shells and deployment tools name a value. Without brackets,
	// only a name in capitals counts, since a password may start with a $ too.
	variable = `\$\{[A-Za-z_{][^}]*\}\}?|\$\([A-Za-z_][^)]*\)|\$env:\w+|\$` + capitals + `|%` + capitals + `%|\{ *(?:env|file) *:[^}]*\}`
	capitals = `(?:[A-Z]{3,}|[A-Z][A-Z0-9]*_[A-Z0-9_]*)`
	template = `\{\{[^}]*\}\}|<%=.*%>`

	placeholder = `(?:` + variable + `|` + template + `)`
)

var (
	// A placeholder counts only where a whole value would stand, so that random
	// text is not taken for one: alone, after a scheme such as Bearer or a user's
	// name, or as a part of a URL.
	placeholderValue = regexp.MustCompile(`^(?:whsec_|[\w-]+ |[\w.@${}-]+:)?` + placeholder + `$`)
	placeholderInURL = regexp.MustCompile(`(?:^|[/=:@])` + placeholder + `(?:$|[/:@&?.])`)
	variableValue    = regexp.MustCompile(`^(?:\w+ )?(?:` + variable + `)$`)
	// possiblePlaceholder also matches text that may well be meant as it is.
	possiblePlaceholder = regexp.MustCompile(`\$\{[\w{ ]|\$\([\w ]+\)|#\{\w+\}|(?:^| |^whsec_)(?:\$[A-Za-z_]\w*|%[A-Za-z_]\w*%)$|` + template + `|` +
		`:/.*` + placeholderInURL.String() + `|^` + placeholder + `[/:]|` + placeholderValue.String())
	assignment       = regexp.MustCompile(`^(?:export )?[A-Z][A-Z0-9]*_[A-Z0-9_]+=[^=]`)
	credentialHeader = regexp.MustCompile(`(?i)auth|token|key|secret`)
)

var errPlaceholder = errors.New("names a variable, as $NAME, ${NAME} or {{ .Name }} do, and Hookwheel replaces none: give the value itself")

// Secret returns why text is unlikely to be the secret that was meant, or nil.
func Secret(text string) error {
	if err := check(text, placeholderValue); err != nil {
		return err
	}
	switch last := len(text) - 1; {
	case last > 0 && text[0] == text[last] && strings.ContainsAny(text[:1], "\"'`"),
		strings.HasPrefix(text, "“") && strings.HasSuffix(text, "”"):
		return errors.New("has quotes around it, which would be part of the secret: remove them")
	case assignment.MatchString(text):
		return errors.New("has the form NAME=value: give only the value")
	}
	return nil
}

// URL is Secret for a URL, any part of which may be a credential.
func URL(text string) error { return check(text, placeholderInURL) }

// Header is Secret for the value of a custom header.
func Header(name, value string) error {
	// Recipients ignore spaces and tabs around a value, and tabs are allowed within one.
	value = strings.Trim(strings.ReplaceAll(value, "\t", " "), " ")
	if credentialHeader.MatchString(name) {
		return check(value, placeholderValue)
	}
	// Some recipients take a template for their message from a header, and that may have any text.
	if variableValue.MatchString(value) {
		return errPlaceholder
	}
	return ByteOrderMark(value)
}

// ByteOrderMark refuses text that has one, as it does when a file was read as it is.
func ByteOrderMark(text string) error {
	if strings.ContainsRune(text, '\uFEFF') {
		return errors.New("has a byte order mark (U+FEFF), which some editors put at the start of a file: remove it")
	}
	return nil
}

func check(text string, placeholders *regexp.Regexp) error {
	switch {
	case placeholders.MatchString(text):
		return errPlaceholder
	case strings.TrimRight(text, "\r\n") != text:
		return errors.New("ends with a line break, as a file or the output of echo does: remove it")
	case strings.TrimSpace(text) != text:
		return errors.New("has white space at its start or end: remove it")
	}
	if err := ByteOrderMark(text); err != nil {
		return err
	}
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Cf) {
			return fmt.Errorf("has the invisible character %U in it: remove it", r)
		}
	}
	return nil
}

// MayBePlaceholder reports whether text may stand for a value that is kept
// elsewhere. It suspects more than the other checks do, so its caller must offer
// a way to say that the text is meant as it is.
func MayBePlaceholder(text string) bool {
	return possiblePlaceholder.MatchString(strings.TrimSpace(text))
}
