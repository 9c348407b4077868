package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// ReadSamples reads each .json file under dir that has an object with at least one field.
func ReadSamples(dir string) (samples [][]byte, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".json" {
			return err
		}
		content, err := os.ReadFile(path)
		var fields map[string]json.RawMessage
		if err == nil && json.Unmarshal(content, &fields) == nil && len(fields) > 0 {
			samples = append(samples, bytes.TrimSpace(content))
		}
		return err
	})
	if err == nil && len(samples) == 0 {
		err = fmt.Errorf("%s has no .json file with an object", dir)
	}
	return samples, err
}

// NewSampleSet makes bodies from the result of ReadSamples, each with the stamp as its first field.
// Every copy of a sample has its digits exchanged in a way of its own, so that ids and times differ
// between copies as they do between real events.
func NewSampleSet(seed uint64, samples [][]byte) *Set {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &Set{tag: appendRandom(nil, random, hexDigits, tagBytes)}
	for total := 0; total < poolBytes; {
		for _, i := range random.Perm(len(samples)) {
			document := append([]byte(`",`), samples[i][len("{"):]...)
			exchangeDigits(document, random)
			s.documents, total = append(s.documents, document), total+len(document)
		}
	}
	return s
}

// exchangeDigits leaves zeros and escapes alone, so that the JSON stays valid.
func exchangeDigits(text []byte, random *rand.Rand) {
	digits := random.Perm(9)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && text[i+1] == 'u':
			i += len(`u0000`)
		case c == '\\':
			i++
		case c >= '1' && c <= '9':
			text[i] = '1' + byte(digits[c-'1'])
		}
	}
}
