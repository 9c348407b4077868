package payload

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	hexDigits = "0123456789abcdef"
	idDigits  = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters   = "eeeettaaooiinnsshhrrdlcumwfgypbvk"
	nouns     = "account address amount author balance billing branch card carrier charge comment commit coupon " +
		"customer discount dispute invoice item label location merchant order owner parcel payment payout plan " +
		"price product receipt refund release repository review sender shipment source subscription tax transfer"
)

// document makes exactly size bytes that close a stamp's string and complete its
// object. Like a provider's webhook it mixes recurring keys with ids, digests,
// URLs, times, numbers and prose.
func document(random *rand.Rand, size int) []byte {
	const opening, ending, closing = `","data":[`, `],"nonce":"`, `"}`
	words := strings.Fields(nouns)
	text := append(make([]byte, 0, size), opening...)
	room := size - len(ending) - len(closing)
	for separator := ""; ; separator = "," {
		longer := appendObject(append(text, separator...), random, words)
		if len(longer) > room {
			break
		}
		text = longer
	}
	text = append(text, ending...)
	text = appendRandom(text, random, idDigits, size-len(text)-len(closing))
	return append(text, closing...)
}

func appendObject(text []byte, random *rand.Rand, words []string) []byte {
	first := random.IntN(len(words))
	text = fmt.Appendf(text, `{"object":%q`, words[first])
	for i := range 2 + random.IntN(3) {
		text = appendField(append(text, ','), random, words[(first+i*7)%len(words)])
	}
	return append(text, '}')
}

func appendField(text []byte, random *rand.Rand, noun string) []byte {
	switch random.IntN(7) {
	case 0:
		text = appendRandom(fmt.Appendf(text, `"%s_id":"%.3s_`, noun, noun), random, idDigits, 24)
	case 1:
		text = appendRandom(fmt.Appendf(text, `"%s_sha":"`, noun), random, hexDigits, 40)
	case 2:
		text = fmt.Appendf(text, `"%s_url":"https://api.example.com/v1/%ss/%d`, noun, noun, random.Uint32())
	case 3:
		at := time.Unix(1_700_000_000+random.Int64N(1e8), 0).UTC()
		text = fmt.Appendf(text, `"%s_at":"%s`, noun, at.Format(time.RFC3339))
	case 4:
		text = fmt.Appendf(text, `"%s_note":"`, noun)
		for range 3 + random.IntN(6) {
			text = append(appendRandom(text, random, letters, 2+random.IntN(7)), ' ')
		}
	case 5:
		return fmt.Appendf(text, `"%s_total":%d`, noun, random.IntN(1e6))
	default:
		return fmt.Appendf(text, `"has_%s":%t`, noun, random.IntN(2) == 0)
	}
	return append(text, '"')
}

func appendRandom(text []byte, random *rand.Rand, alphabet string, count int) []byte {
	for range count {
		text = append(text, alphabet[random.IntN(len(alphabet))])
	}
	return text
}
