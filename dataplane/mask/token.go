package mask

import (
	"regexp"
	"sync"
)

var (
	stringLiteral = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`[^`]*`")
	// keyLike matches the long words that have a digit, or are very long.
	keyLike = regexp.MustCompile(`[\w+/.=-]{20,}|[\w+/.=-]*\d[\w+/.=-]*`)
)

// TransformWords are the words in a transform's string literals that could be
// keys. They are found once, when first needed. It is safe for concurrent use.
type TransformWords struct {
	source string
	once   sync.Once
	words  [][]byte
}

// WordsOf returns the words of a transform's source, or nil if that is empty.
func WordsOf(source string) *TransformWords {
	if source == "" {
		return nil
	}
	return &TransformWords{source: source}
}

func (t *TransformWords) all() [][]byte {
	if t == nil {
		return nil
	}
	t.once.Do(func() {
		for _, literal := range stringLiteral.FindAllString(t.source, -1) {
			for _, word := range keyLike.FindAllString(literal, -1) {
				if len(word) >= minPartBytes {
					t.words = append(t.words, []byte(word))
				}
			}
		}
	})
	return t.words
}

// looksLikeToken reports whether a text seems to be random and not words. It must
// be long, and either change often between digits, small letters and capitals, or
// have a long stretch of letters and digits together.
func looksLikeToken(text []byte) bool {
	const minBytes, minChanges = 16, 4
	if len(text) < minBytes {
		return false
	}
	isDigit := func(c byte) bool { return c-'0' < 10 }
	changes, stretch, mixed := 0, 0, false
	for i, c := range text {
		if !isAlphanumeric(c) {
			stretch, mixed = 0, false
			continue
		}
		if stretch++; stretch == 1 {
			continue
		}
		if previous := text[i-1]; isDigit(previous) != isDigit(c) {
			changes, mixed = changes+1, true
		} else if previous >= 'a' && c < 'a' {
			changes++
		}
		if changes >= minChanges || mixed && stretch >= minBytes {
			return true
		}
	}
	return false
}
