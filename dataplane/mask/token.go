package mask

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
