package header

import "bytes"

// Forwardable adds to dst those of a request's raw header lines that travel on to a recipient.
// It leaves out the hop-by-hop and framing headers, and those that Connection lists.
func Forwardable(dst, raw []byte) []byte {
	start := len(dst)
	dst = Unfold(dst, raw)
	block := dst[start:]

	var listed Names
	var options []byte
	for name, value := range All(block) {
		if Is(name, "Connection") && !Is(value, "keep-alive") && !Is(value, "close") {
			// A copy, because the block is about to be overwritten.
			options = append(append(options, value...), ',')
		}
	}
	for len(options) > 0 {
		comma := bytes.IndexByte(options, ',')
		listed.Add(trim(options[:comma]))
		options = options[comma+1:]
	}

	// Filtering in place is safe: a kept line is rewritten at its own length, never further on.
	dst = dst[:start]
	for name, value := range All(block) {
		if !IsHopByHop(name) && !listed.Has(name) {
			dst = AppendField(dst, name, value)
		}
	}
	return dst
}

// Unfold adds raw header lines, up to the first empty one, to dst as a valid block. It joins
// folded lines, and drops those without a valid name, which recipients would read in differing ways.
func Unfold(dst, raw []byte) []byte {
	continuable := false
	for len(raw) > 0 {
		var line []byte
		if line, raw = cutLine(raw); len(line) == 0 {
			break
		}
		if !isBlank(line[0]) {
			colon := bytes.IndexByte(line, ':')
			name := trim(line[:max(colon, 0)])
			if continuable = ValidName(name); continuable {
				dst = continueValue(append(append(dst, name...), ": "...), line[colon+1:])
			}
		} else if continuable {
			dst = continueValue(dst[:len(dst)-len("\r\n")], line)
		}
	}
	return dst
}

// continueValue adds a piece to the value that dst ends with, and ends the line.
func continueValue(dst, piece []byte) []byte {
	if !ValidValue(piece) {
		piece = AppendValue(nil, piece)
	}
	piece = trim(piece)
	if len(piece) > 0 && dst[len(dst)-1] != ' ' {
		dst = append(dst, ' ')
	}
	return append(append(dst, piece...), "\r\n"...)
}
