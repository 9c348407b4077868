package serve

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	"github.com/hookwheel/hookwheel/controlplane/dev"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

// startDemo sets up channel demo and says how to try it. Without a URL to
// forward to, it runs the built-in receiver until stop is called.
func startDemo(ctx context.Context, mode dev.Mode, forward string, out io.Writer) (stop func(), err error) {
	fmt.Fprintf(out, "\nOpen the dashboard with this link, which works once:\n\n%s\n", mode.SignInLink())
	if forward != "" {
		demo, err := mode.SetUpDemo(ctx, forward)
		if err == nil {
			invite(out, demo, show.Safe(mask.URL(forward))+", signed with "+show.Safe(demo.Secret))
		}
		return func() {}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	demo, err := mode.SetUpDemo(ctx, "http://"+listener.Addr().String()+"/demo")
	if err != nil {
		listener.Close()
		return nil, err
	}
	invite(out, demo, "a built-in receiver, which prints each delivery here")
	server := &http.Server{Handler: &receiver{secret: demo.Secret, headerPrefix: demo.HeaderPrefix, out: out}, ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() { server.Close() }, nil
}

func invite(out io.Writer, demo dev.Demo, recipient string) {
	quotedURL := "'" + strings.ReplaceAll(demo.IngestURL, "'", `'\''`) + "'"
	if strings.Contains(demo.IngestURL, "[") {
		quotedURL = "-g " + quotedURL // Brackets are a pattern to curl.
	}
	fmt.Fprintf(out, `
Channel demo delivers to %s.
Send it an event from another terminal:

curl %s -H 'Content-Type: application/json' -d '{"hello": "world"}'
`, recipient, quotedURL)
}
