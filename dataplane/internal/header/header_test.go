package header

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

var forwardableCases = []struct{ name, raw, want string }{
	{"case, order and repeats", "x-TAG: a, b\r\nCookie: a=\"1\"\r\nX-Tag: c\r\nCookie: b=2\r\n\r\n", "x-TAG: a, b\r\nCookie: a=\"1\"\r\nX-Tag: c\r\nCookie: b=2\r\n"},
	{"framing", "HOST: h\r\nContent-Length: 1\r\nexpect: 100-continue\r\nTransfer-Encoding: chunked\r\nTrailer: X\r\nA: 1\r\n", "A: 1\r\n"},
	{"hop by hop", "TE: trailers\r\nUpgrade: h2c\r\nKeep-Alive: 5\r\nProxy-Authorization: x\r\nProxy-Connection: x\r\nConnection: close\r\n", ""},
	{"listed by Connection", "B: 1\r\nConnection: close , b\r\nC: 2\r\nconnection: c,,\r\nD: 3\r\n", "D: 3\r\n"},
	{"folded", "A: 1\r\n \t2\r\n\t3 \r\nB:\r\n x\r\nHost: h\r\n more\r\n", "A: 1 2 3\r\nB: x\r\n"},
	{"folded Connection", "Connection: a,\r\n b\r\nB: 1\r\n", ""},
	{"spacing", "A:1\r\nB:   two  words \t\r\nEmpty:\r\n", "A: 1\r\nB: two  words\r\nEmpty: \r\n"},
	{"bare line feeds", "A: 1\nB: 2\n\nC: body\n", "A: 1\r\nB: 2\r\n"},
	{"bad names", " lead: 0\r\nTwo Words: 1\r\n folded\r\nno colon\r\n: 2\r\nContent-Length : 3\r\nA: 4\r\n", "A: 4\r\n"},
	{"control characters", "A: 1\rB: 2\x00\r\n", "A: 1 B: 2\r\n"},
	{"not ASCII", "A: caf\xe9\r\n", "A: caf\xe9\r\n"},
}

func TestForwardable(t *testing.T) {
	for _, c := range forwardableCases {
		const earlier = "Host: already there\r\n"
		if got := string(Forwardable([]byte(earlier), []byte(c.raw))); got != earlier+c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, earlier+c.want)
		}
	}
}

func TestForwardableWithManyListedNames(t *testing.T) {
	var listed, lines string
	for i := range 100 {
		listed += fmt.Sprintf("h%d,", i)
		lines += fmt.Sprintf("H%d: x\r\n", i+1)
	}
	if got := string(Forwardable(nil, []byte(lines+"Connection: "+listed+"\r\n"))); got != "H100: x\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestUsualHeadersCostNoAllocation(t *testing.T) {
	raw := []byte("Host: h\r\nConnection: keep-alive\r\nAuthorization: Bearer x\r\nContent-Type: application/json\r\n\r\n")
	block := make([]byte, 0, 256)
	if allocations := testing.AllocsPerRun(100, func() {
		block = Forwardable(block[:0], raw)
		Get(block, "content-type")
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzForwardable(f *testing.F) {
	for _, c := range forwardableCases {
		f.Add([]byte(c.raw))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		before := bytes.Clone(raw)
		block := Forwardable(nil, raw)
		var rebuilt []byte
		for name, value := range All(block) {
			if err := Check(string(name), string(value)); err != nil {
				t.Fatal(err)
			}
			rebuilt = AppendField(rebuilt, name, value)
		}
		if again := Forwardable(nil, block); !bytes.Equal(rebuilt, block) || !bytes.Equal(again, block) {
			t.Fatalf("block %q was rebuilt as %q and forwarded as %q", block, rebuilt, again)
		}
		if !bytes.Equal(raw, before) {
			t.Fatal("the input was changed")
		}
	})
}

func TestGetAndAppend(t *testing.T) {
	block := Append(Append(Append(nil, "X-Tag", "a"), "B", "1\r\nInjected: 2"), "x-tag", "b")
	if value, found := Get(block, "X-TAG"); !found || string(value) != "a" {
		t.Errorf("Get = %q, %t", value, found)
	}
	if _, found := Get(block, "Injected"); found {
		t.Errorf("a value started a header: %q", block)
	}
	if got := string(block); got != "X-Tag: a\r\nB: 1  Injected: 2\r\nx-tag: b\r\n" {
		t.Errorf("Append made %q", got)
	}
	if Is("a^", "a~") {
		t.Error("symbols have no letter case")
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ name, value, problem string }{
		{"X-Fine_1.~", "tab\tand é", ""},
		{"", "v", "not a header name"},
		{"A B", "v", "not a header name"},
		{"A:", "v", "not a header name"},
		{"A\r\nB", "v", "not a header name"},
		{"É", "v", "not a header name"},
		{"content-LENGTH", "1", "belongs to the connection"},
		{"A", "hunter2\n", "control character"},
		{"A", "hunter2\x7f", "control character"},
	} {
		err := Check(c.name, c.value)
		if (err == nil) != (c.problem == "") || err != nil && (!strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("Check(%q, %q) = %v, want %q", c.name, c.value, err, c.problem)
		}
	}
}
