package attempt

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition/record"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func TestWhatAnAnswerSaysOfADeliveryInABatch(t *testing.T) {
	const taken, listed, unreadable = "taken", "listed", "unreadable"
	d := &Delivery{ID: ids.ID{1}, Record: &record.Delivery{Event: ids.ID{2}.Bytes()}}
	names := strings.NewReplacer("DELIVERY", ids.Delivery.Format(d.ID), "EVENT", ids.Event.Format(ids.ID{2}))
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	if _, err := names.WriteString(writer, `{"failed":["DELIVERY"]}`); errors.Join(err, writer.Close()) != nil {
		t.Fatal("cannot compress the answer")
	}
	for _, test := range []struct {
		body, coding string
		cut          bool
		want         string
	}{
		{want: taken},
		{body: "OK", want: taken},
		{body: "<html>", cut: true, want: taken},
		{body: `{"ok":true,"nested":{"failed":["DELIVERY"]}}`, want: taken},
		{body: `{"failed":null}`, want: taken},
		{body: `{"failed":["dlv_unknown",""]}`, want: taken},
		{body: "\uFEFF\n" + `{"failed": ["DELIVERY"]}`, want: listed},
		{body: `{"Failed":["EVENT"]}`, want: listed},
		{body: `{"failed":["DELIVERY"],"failed":[]}`, want: listed},
		{body: `{"failed":["DELIVERY"],"failed":null}`, want: listed},
		{body: compressed.String(), coding: "gzip", want: listed},
		{body: compressed.String()[:20], coding: "gzip", want: unreadable},
		{body: "\x1b\x00", coding: "br", want: unreadable},
		{body: `{"fai`, want: unreadable},
		{body: `{"ok":true}`, cut: true, want: unreadable},
		{body: `{"failed":[]}{"failed":["DELIVERY"]}`, want: unreadable},
		{body: `{"failed":"DELIVERY"}`, want: unreadable},
		{body: `{"failed":[{"id":"DELIVERY"}]}`, want: unreadable},
		{body: `{"failed":[null]}`, want: unreadable},
		{body: `"{\"failed\":[\"DELIVERY\"]}"`, want: unreadable},
		{body: `Warning: deprecated {"failed":["DELIVERY"]}`, want: unreadable},
	} {
		result := &Result{Status: 200, ResponseBody: []byte(names.Replace(test.body)), Truncated: test.cut, ResponseHeaders: []byte("Content-Encoding: " + test.coding + "\r\n")}
		if test.coding != "" {
			result.ResponseBody = []byte(test.body)
		}
		result.ReadFailed(&Attempt{Target: new(target.Target), Batch: new(Batch)})
		got := taken
		if !result.Succeeded() {
			got = unreadable
		} else if result.lists(d) {
			got = listed
		}
		if got != test.want || len(result.ResponseBody) > 0 || result.Truncated {
			t.Errorf("%q: it is %s, want %s and nothing kept: %+v", test.body, got, test.want, result)
		}
	}
}
