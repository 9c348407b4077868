package header

// Masked stands in for a credential.
const Masked = "***"

// Mask returns a copy of block with its credentials hidden.
func Mask(block []byte) []byte {
	return AppendMasked(make([]byte, 0, len(block)), block)
}

// AppendMasked adds block to dst with its credentials hidden.
func AppendMasked(dst, block []byte) []byte {
	for name, value := range All(block) {
		if IsCredential(name) {
			value = []byte(Masked)
		}
		dst = AppendField(dst, name, value)
	}
	return dst
}

// IsCredential reports whether the name of a header or query parameter suggests a credential:
// whether one of its words ends like "X-Api-Key", "access_token" or "clientSecret" do.
func IsCredential[T Text](name T) bool {
	found := false
	for start, i := 0, 0; i <= len(name); i++ {
		if i < len(name) && name[i]|0x20-'a' < 26 {
			continue
		}
		word := name[start:i]
		if Is(word, "idempotency") || Is(word, "ordering") {
			return false
		}
		found = found || isCredentialWord(word)
		start = i + 1
	}
	return found
}

func isCredentialWord[T Text](word T) bool {
	if len(word) < 3 {
		return false
	}
	// Every header of every attempt comes through here, so the last letter picks the candidates.
	switch lower(word[len(word)-1]) {
	case 'd':
		return endsWith(word, "password") || endsWith(word, "passwd") || endsWith(word, "pwd") || endsWith(word, "sessionid")
	case 'e':
		return endsWith(word, "cookie") || endsWith(word, "passphrase") || endsWith(word, "passcode")
	case 'h':
		return endsWith(word, "auth")
	case 'l':
		return endsWith(word, "credential")
	case 'n':
		return endsWith(word, "authorization") || endsWith(word, "authentication") || endsWith(word, "token") ||
			endsWith(word, "session") || endsWith(word, "assertion")
	case 'r':
		return endsWith(word, "bearer")
	case 's':
		return endsWith(word, "credentials") || Is(word, "pass")
	case 't':
		return endsWith(word, "secret") || endsWith(word, "jwt")
	case 'y':
		return endsWith(word, "key")
	}
	return false
}

func endsWith[T Text](word T, ending string) bool {
	return len(word) >= len(ending) && Is(word[len(word)-len(ending):], ending)
}
