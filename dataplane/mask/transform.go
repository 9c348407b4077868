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
