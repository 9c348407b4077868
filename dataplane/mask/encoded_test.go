package mask

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestViewersFindNoSecretByDecodingABody(t *testing.T) {
	compress := func(text string) string {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		_, _ = writer.Write([]byte(text))
		_ = writer.Close()
		return compressed.String()
	}
	viewer := Reader{Channel: Channel{Verification: &hookwheelv1.Verification{Secrets: []string{"pässword-1"}}}}
	for name, test := range map[string]struct{ body, want string }{
		"gzip":             {compress("it is pässword-1"), "it is ***"},
		"Latin-1":          {"it is p\xe4ssword-1", "it is ***"},
		"both":             {compress("it is p\xe4ssword-1"), "it is ***"},
		"no secret":        {compress("it is public"), compress("it is public")},
		"too long":         {compress(strings.Repeat(" ", maxInflatedBytes) + "pässword-1"), Masked},
		"a damaged stream": {compress("it is public") + "pässword-1", Masked},
	} {
		request := &hookwheelv1.Payload{Body: []byte(test.body), Headers: []*hookwheelv1.Header{{Name: "Content-Encoding", Value: []byte("gzip")}}}
		viewer.Mask(request)
		if string(request.Body) != test.want {
			t.Errorf("%s: a viewer gets %.40q", name, request.Body)
		}
		if IsGzip([]byte(test.body)) && IsGzip(request.Body) != (len(request.Headers) == 1) {
			t.Errorf("%s: the headers %v do not describe the body", name, request.Headers)
		}
	}
}

func TestAHeaderThatRepeatsTheEventsKeyIsShown(t *testing.T) {
	reader := Reader{Public: []string{"message-7", ""}, Channel: Channel{TokenHeaders: []string{"X-Shop-Token"}}}
	for name, test := range map[string]struct{ value, want string }{
		"X-Message-Key": {"message-7", "message-7"},
		"X-Api-Key":     {"another", Masked},
		"Authorization": {"message-7", Masked},
		"X-Shop-Token":  {"message-7", Masked},
	} {
		for _, reader.Trusted = range []bool{false, true} {
			request := &hookwheelv1.Payload{Headers: []*hookwheelv1.Header{{Name: name, Value: []byte(test.value)}}}
			if reader.Mask(request); string(request.Headers[0].Value) != test.want {
				t.Errorf("%s is shown as %q, with Trusted %t", name, request.Headers[0].Value, reader.Trusted)
			}
		}
	}
}
