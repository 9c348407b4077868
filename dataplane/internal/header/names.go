package header

// Names is a set of header names that ignores letter case. The zero value is empty. The usual
// handful costs no allocation, and thousands still cost constant time each.
type Names struct {
	few   [16][]byte
	count int
	many  map[string]struct{}
}

// Add puts name, which must not change while the set is in use, into the set.
func (s *Names) Add(name []byte) {
	if s.count < len(s.few) {
		s.few[s.count] = name
		s.count++
		return
	}
	if s.many == nil {
		s.many = map[string]struct{}{}
	}
	s.many[string(appendLower(nil, name))] = struct{}{}
}

// AddAll puts every name of block into the set.
func (s *Names) AddAll(block []byte) {
	for name := range All(block) {
		s.Add(name)
	}
}

// Has reports whether name is in the set.
func (s *Names) Has(name []byte) bool {
	for _, member := range s.few[:s.count] {
		if Is(member, name) {
			return true
		}
	}
	if s.many == nil {
		return false
	}
	var buffer [64]byte
	_, found := s.many[string(appendLower(buffer[:0], name))]
	return found
}
