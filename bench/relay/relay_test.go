package relay

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/valyala/fasthttp"
)

func TestTheRelayForwardsEverythingOverOneConnection(t *testing.T) {
	var callers []string
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Caller", r.RemoteAddr)
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "%s %s %s", r.URL.Path, r.Header.Get("X-Signature"), body)
	}))
	defer receiver.Close()
	handler, err := newHandler(Config{ReceiverURL: receiver.URL + "/hook"})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		var ctx fasthttp.RequestCtx
		ctx.Request.Header.SetMethod(http.MethodPost)
		ctx.Request.Header.Set("X-Signature", "abc")
		ctx.Request.SetBodyString("{}")
		handler(&ctx)
		if ctx.Response.StatusCode() != http.StatusTeapot || string(ctx.Response.Body()) != "/hook abc {}" {
			t.Fatalf("got %s; want the receiver's own answer", &ctx.Response)
		}
		callers = append(callers, string(ctx.Response.Header.Peek("Caller")))
	}
	if len(slices.Compact(callers)) != 1 {
		t.Errorf("the requests came from %v; want one connection", callers)
	}
}
