// Package show prints the API's answers: as tables and lists of fields for
// people, and as JSON for scripts. What it prints holds no control character
// from a user's text.
package show

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// Safe escapes whatever a terminal would obey or hide rather than show: control
// and formatting characters, and bytes that are not UTF-8.
func Safe(text string) string { return escape(text, "") }

// SafeLines is Safe for text whose line feeds and tabs are to stay.
func SafeLines(text string) string { return escape(text, "\n\t") }

func escape(text, kept string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && r != utf8.RuneError || strings.ContainsRune(kept, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// safeJSON escapes the characters that JSON allows in a string, but Safe does not.
func safeJSON(document string) string {
	var out strings.Builder
	out.Grow(len(document))
	for _, r := range document {
		if r == '\n' || strconv.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
