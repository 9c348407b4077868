package httpclient

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hookwheel/hookwheel/dataplane/internal/attempt"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

const okChunks = "2\r\nok\r\n0\r\n\r\n"

func okWith(lines ...string) string { return okLine + string(block(lines...)) + crlf }

func oneChunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(data), data) }

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := newWriter(&out)
	must(io.WriteString(writer, text))
	_ = writer.Close()
	return out.String()
}

// ending says what may follow a complete answer on its connection.
type ending int

const (
	anotherAnswer ending = iota
	// nothing is for an answer that has a known end, but framing that is in doubt.
	nothing
	// closing is for a body that only the close of the connection ends.
	closing
)

// completeAnswers are each a 200 with the body "ok".
var completeAnswers = map[string]ending{
	okWith("Content-Length: 2, 2") + "ok":                             anotherAnswer,
	okWith("Content-Length: 2,02", "CONTENT-LENGTH:\t2 ") + "ok":      anotherAnswer,
	okWith("Content-Length: "+strings.Repeat("0", 30)+"2") + "ok":     anotherAnswer,
	okWith(strings.Repeat("Content-Length: 2\r\n", 99)+"A: 1") + "ok": anotherAnswer,
	okWith("Content-Length: +2") + "ok":                               nothing,
	okWith("Content-Length: 2,") + "ok":                               nothing,
	okWith("Content-Length: 2 bytes") + "ok":                          nothing,
	okWith("Content-Length: 2, 1") + "ok":                             nothing,
	okWith("Content-Length: 1", "Content-Length: 2") + "ok":           nothing,
	okWith("Content-Length : 2") + "ok":                               nothing,
	okWith("Content-Length:", " 2") + "ok":                            nothing,
	okWith("no colon", "Content-Length: 2") + "ok":                    nothing,

	okWith("Transfer-Encoding: CHUNKED") + okChunks:                                                              anotherAnswer,
	okWith("Transfer-Encoding: , chunked,") + okChunks:                                                           anotherAnswer,
	okWith("Transfer-Encoding: identity, chunked") + okChunks:                                                    anotherAnswer,
	okWith("Transfer-Encoding: gzip, chunked") + oneChunk(compressed(gzip.NewWriter, "ok")):                      anotherAnswer,
	okWith("Transfer-Encoding: gzip", "Transfer-Encoding: chunked") + oneChunk(compressed(gzip.NewWriter, "ok")): anotherAnswer,
	okWith("Transfer-Encoding: deflate,chunked") + oneChunk(compressed(zlib.NewWriter, "ok")):                    anotherAnswer,
	okWith("Transfer-Encoding: gzip, chunked") + okChunks:                                                        anotherAnswer,
	okWith("Transfer-Encoding: other;q=1, chunked") + okChunks:                                                   anotherAnswer,
	okWith("Transfer-Encoding: chunked", "Transfer-Encoding: chunked") + okChunks:                                nothing,
	okWith("Transfer-Encoding: chunked, identity") + okChunks:                                                    nothing,
	okWith("Transfer-Encoding: chunked", "Content-Length: 99") + okChunks:                                        nothing,
	okWith("Content-Length: 0", "Transfer-Encoding: chunked") + okChunks:                                         nothing,
	okWith("Transfer-Encoding: chunked", "Content-Length: many") + okChunks:                                      nothing,
	okWith("Transfer-Encoding: identity", "Content-Length: 2") + "ok":                                            nothing,
	okWith("Transfer-Encoding: identity") + "ok":                                                                 closing,
	okWith("Transfer-Encoding: chunked, other") + "ok":                                                           closing,
	okWith("Transfer-Encoding: gzip", "Content-Length: 2") + compressed(gzip.NewWriter, "ok"):                    closing,

	chunked + "0000000000000002 \r\nok\r\n00;last\r\n\r\n":             anotherAnswer,
	chunked + "2 ; a=\"b\"\r\nok\r\n0\r\nContent-Type: a/b\r\n\r\n":    anotherAnswer,
	chunked + "2;" + strings.Repeat("x", 5000) + "\r\nok\r\n0\r\n\r\n": nothing,
	chunked + "2\nok\n0\n\n":                       nothing,
	chunked + "2\r\nok\r\r\n0\r\n\r\n":             nothing,
	chunked + "2 bytes\r\nok\r\n0\r\n\r\n":         nothing,
	chunked + "2\r\nok\r\n0\r\nno colon\r\n\r\n":   nothing,
	chunked + "2\r\nok\r\n0\r\nA: 1\r\n 2\r\n\r\n": nothing,

	"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok":                                    anotherAnswer,
	"HTTP/1.1" + strings.Repeat(" ", 40) + "200 \xe9\r\nContent-Length: 2\r\n\r\nok": anotherAnswer,
	"HTTP/1.1 200OK\r\nContent-Length: 2\r\n\r\nok":                                  anotherAnswer,
	"HTTP/1.1 103 Hints\r\nContent-Length: x\r\n\r\n" + chunked + okChunks:           anotherAnswer,
	"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok":       anotherAnswer,
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + okChunks:               nothing,
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\nok":   nothing,
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nok":                        closing,
	"HTTP/2.0 200 OK\r\nContent-Length: 2\r\n\r\nok":                                 nothing,
	"HTTP/2 200\r\nContent-Length: 2\r\n\r\nok":                                      nothing,
	okWith("Connection: x, Close", "Content-Length: 2") + "ok":                       nothing,
}

// readAnswer reads an answer that the end of the connection follows.
func readAnswer(t testing.TB, sender *Sender, source io.Reader) (result attempt.Result, reusable, succeeded bool) {
	c := &call{sender: sender, ctx: t.Context(), deadline: time.Now().Add(time.Hour), reader: bufio.NewReaderSize(source, readBufferBytes)}
	reusable, failed := c.readResponse(target.MaxResponseLimit, &result)
	return result, reusable, failed == nil && isSuccess(result.Status)
}

func TestCompleteAnswersSucceedAndAmbiguousOnesEndTheirConnection(t *testing.T) {
	for answer, end := range completeAnswers {
		w := newWorld(t)
		url := w.rawReceiver(func(p *peer) {
			for p.request() != "" {
				if p.say(answer); end == closing {
					return
				}
			}
		})
		for range 2 {
			if result := w.expect(w.attempt(target.Config{URL: url, ResponseLimit: 100}), success); string(result.ResponseBody) != "ok" || result.Truncated {
				t.Errorf("%.200q gave the body %q, truncated = %t", answer, result.ResponseBody, result.Truncated)
			}
		}
		if reused := len(w.dials()) == 1; reused != (end == anotherAnswer) {
			t.Errorf("%.200q: reused = %t", answer, reused)
		}
	}
}

func TestEveryCutOffAnswerFails(t *testing.T) {
	sender := newWorld(t).sender
	for answer, end := range completeAnswers {
		// Until its first size line ends, a body that may be unchunked looks like a plain one.
		_, body, _ := strings.Cut(answer, crlf+crlf)
		ambiguous := strings.HasPrefix(answer, "HTTP/1.0") || strings.Count(answer, "chunked") > 1 || strings.Contains(answer, "chunked, identity")
		for size := range len(answer) {
			inBody := size - (len(answer) - len(body))
			if inBody >= 0 && (end == closing || ambiguous && body == okChunks && inBody < len("2\r")) {
				continue
			}
			if _, reusable, succeeded := readAnswer(t, sender, strings.NewReader(answer[:size])); succeeded || reusable {
				t.Errorf("%.200q: succeeded = %t, reusable = %t", answer[:size], succeeded, reusable)
			}
		}
	}
}

// randomAnswer combines usual and faulty parts. Its body is whole by at least one reading of its headers.
func randomAnswer(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	end := pick(crlf, crlf, crlf, "\n")
	body := strings.Repeat(pick("ok", "{}", "a\r\n", "0"), random.IntN(4))
	var lines []string
	if random.IntN(2) == 0 {
		lines = append(lines, "Transfer-Encoding: "+pick("chunked", "chunked", "Chunked ", "identity, chunked"))
		if random.IntN(3) == 0 {
			lines = append(lines, "Content-Length: "+pick("0", "1", "x", "3, 4"))
		}
		if body != "" {
			body = fmt.Sprintf("%s%X%s%s%s%s", pick("", "00"), len(body), pick("", "", " ", ";a=b", " ;a", "z"), end, body, end)
		}
		body += "0" + pick("", ";a") + end + pick("", "", "A: 1"+end, "Content-Length: 1"+end, "junk"+end) + end
	} else {
		for range random.IntN(3) {
			lines = append(lines, strings.ReplaceAll(pick("Content-Length: N", "content-length:N ", "Content-Length: N, N", "Content-Length: 0N", "Content-Length: +N"), "N", fmt.Sprint(len(body))))
		}
	}
	for range random.IntN(3) {
		lines = append(lines, pick("Connection: close", "Connection: keep-alive", "X-A: 1"+end+"\t2", "X A: 1", "X-B:", "Trailer: Content-Type", "X-C: \xff"))
	}
	random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	status := pick("HTTP/1.1", "HTTP/1.1", "HTTP/1.1", "HTTP/1.0", "HTTP/1.2") + pick(" ", " ", "  ") + pick("200 OK", "200", "200 ", "201 Created", "299 x")
	return pick("", "", "", "HTTP/1.1 100 Continue"+end+end) + strings.Join(append([]string{status}, lines...), end) + end + end + body
}

func randomAnswers(count int) (answers []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		answers = append(answers, randomAnswer(random))
	}
	return answers
}

// compareWithNetHTTP reports whether net/http took the answer as a complete success.
func compareWithNetHTTP(t *testing.T, sender *Sender, answer string) bool {
	result, reusable, succeeded := readAnswer(t, sender, strings.NewReader(answer))
	if slow, _, same := readAnswer(t, sender, iotest.OneByteReader(strings.NewReader(answer))); same != succeeded || !bytes.Equal(slow.ResponseBody, result.ResponseBody) {
		t.Errorf("%q is read differently when it comes byte by byte", answer)
	}
	status, body, err := readWithNetHTTP(answer)
	if err != nil || !isSuccess(status) {
		return false
	}
	// net/http overlooks a chunked coding in HTTP/1.0, and a framing header with a blank before its
	// colon, and so cannot see such a body to be cut off.
	overlooked := result.Truncated && overlookedByNetHTTP.MatchString(answer)
	if !succeeded && !overlooked || result.Status != status || reusable && !bytes.Equal(body, result.ResponseBody) {
		t.Errorf("%q is %d %q to us (succeeded = %t), and %d %q to net/http", answer, result.Status, result.ResponseBody, succeeded, status, body)
	}
	return true
}

var overlookedByNetHTTP = regexp.MustCompile(`(?is)HTTP/(1\.0|0\.\d).*chunked|(content-length|transfer-encoding) +:`)

func TestWhatNetHTTPTakesSucceeds(t *testing.T) {
	sender, taken := newWorld(t).sender, 0
	for _, answer := range randomAnswers(5000) {
		if compareWithNetHTTP(t, sender, answer) {
			taken++
			if _, _, succeeded := readAnswer(t, sender, strings.NewReader(answer)); !succeeded {
				t.Errorf("%q is whole, and failed", answer)
			}
		}
	}
	if taken < 1000 {
		t.Errorf("net/http took only %d answers", taken)
	}
}

func TestWhatNetHTTPTakesSucceedsWithAByteChanged(t *testing.T) {
	const replacements = "\r\n\t :;,+-0129af\x00"
	sender, random := newWorld(t).sender, rand.New(rand.NewPCG(3, 4))
	for _, answer := range randomAnswers(10_000) {
		at, with := random.IntN(len(answer)), random.IntN(len(replacements))
		if changed := answer[:at] + replacements[with:with+random.IntN(2)] + answer[at+random.IntN(2):]; !strings.Contains(changed, " 101") {
			compareWithNetHTTP(t, sender, changed)
		}
	}
}

func FuzzWhatNetHTTPTakesSucceeds(f *testing.F) {
	for answer := range completeAnswers {
		f.Add(answer)
	}
	sender := newWorld(f).sender
	f.Fuzz(func(t *testing.T, answer string) {
		if len(answer) <= maxResponseHeadBytes && !strings.Contains(answer, " 101") { // A 101 is final, and no success.
			compareWithNetHTTP(t, sender, answer)
		}
	})
}

func TestWhatCurlTakesSucceeds(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	answers := randomAnswers(50)
	for answer := range completeAnswers {
		answers = append(answers, answer)
	}
	w := newWorld(t)
	url := w.rawReceiver(func(p *peer) {
		var index int
		if _, err := fmt.Sscanf(p.request(), "GET /%d", &index); err == nil {
			p.say(answers[index])
		}
	})
	taken := 0
	for i, answer := range answers {
		status, err := exec.CommandContext(t.Context(), "curl", "--disable", "--noproxy", "*", "--silent", "--max-time", "30",
			"--output", t.TempDir()+"/body", "--write-out", "%{http_code}", fmt.Sprint(url, "/", i)).Output()
		if err != nil || status[0] != '2' {
			continue
		}
		taken++
		if _, _, succeeded := readAnswer(t, w.sender, strings.NewReader(answer)); !succeeded {
			t.Errorf("curl takes %q as a %s, and we do not", answer, status)
		}
	}
	if t.Logf("curl took %d of %d answers", taken, len(answers)); taken < len(answers)/4 {
		t.Error("that is too few to compare")
	}
}

func TestAnInflatedBodyKeepsToTheLimit(t *testing.T) {
	w := newWorld(t)
	url, _ := w.recorder(okWith("Transfer-Encoding: gzip, chunked") + oneChunk(compressed(gzip.NewWriter, strings.Repeat("x", 1<<20))))
	result := w.expect(w.attempt(target.Config{URL: url, ResponseLimit: 2000}), success)
	if string(result.ResponseBody) != strings.Repeat("x", 2000) || !result.Truncated {
		t.Errorf("kept %d bytes, truncated = %t", len(result.ResponseBody), result.Truncated)
	}
}

func TestAFailureWithBadFramingKeepsItsStatusAndEveryRetryAfter(t *testing.T) {
	w := newWorld(t)
	url, _ := w.recorder("HTTP/1.1 429 Slow\r\nRetry-After: 30\r\nContent-Length: x\r\nretry-after: 2\r\n\r\n")
	if result := w.expect(w.attempt(target.Config{URL: url}), classStatus, "429"); string(result.RetryAfter) != "30, 2" {
		t.Errorf("Retry-After is %q", result.RetryAfter)
	}
}

func TestTokenAnswersAreFramedLikeOthers(t *testing.T) {
	const token = `{"access_token": "hunter2"}`
	for _, answer := range []string{
		okWith(fmt.Sprintf("Content-Length: %d, %[1]d", len(token))) + token,
		okWith("Transfer-Encoding: gzip, chunked") + oneChunk(compressed(gzip.NewWriter, token)),
	} {
		w := newWorld(t)
		tokenURL, asked := w.recorder(answer)
		url, requests := w.recorder(emptyOK)
		w.expect(w.attempt(target.Config{URL: url, OAuth2: &target.OAuth2Config{TokenURL: tokenURL, ClientID: "id"}}), success)
		expectText(t, receive(t, asked), []string{"User-Agent: " + userAgent + crlf}, nil)
		expectText(t, receive(t, requests), []string{"Authorization: Bearer hunter2\r\n"}, nil)
	}
}

func TestAProxysFramingHeadersAreIgnored(t *testing.T) {
	for _, line := range []string{"Content-Length: 0, 0", "Content-Length: -1", "Content-Length: 9", "Transfer-Encoding: gzip, chunked"} {
		w := newWorld(t)
		connects := make(chan string, 1)
		proxy := w.rawReceiver(func(p *peer) { // It plays the recipient too.
			connects <- p.request()
			p.say(okWith(line))
			p.request()
			p.say(emptyOK)
		})
		url := "http://" + w.listen().Addr().String()
		w.expect(w.attempt(target.Config{URL: url, Egress: w.policy(true, "127.0.0.0/8", proxy)}), success)
		expectText(t, receive(t, connects), []string{"User-Agent: " + userAgent + crlf}, nil)
	}
}
