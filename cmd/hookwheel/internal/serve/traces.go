package serve

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/hookwheel/hookwheel/controlplane/node"
)

// flushLimit keeps a collector that is gone from delaying a shutdown.
const flushLimit = 2 * time.Second

// startTraces gives the node a tracer if the standard variables name a collector.
func startTraces(ctx context.Context, config *node.Config) (stop func(), err error) {
	if wanted, err := tracesWanted(os.Getenv); !wanted {
		return func() {}, err
	}
	logger := config.Logger
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("cannot export traces", "error", err) }))
	described, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "hookwheel"), attribute.String("service.version", config.Version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot export traces: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(described))
	config.Traces = provider
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushLimit)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			logger.Warn("cannot export the last traces", "error", err)
		}
	}, nil
}

// tracesWanted refuses what the exporter would ignore, since it would then send
// to a default address, or in a protocol that the collector does not expect.
func tracesWanted(getenv func(string) string) (bool, error) {
	setting := func(suffix string) (name, value string) {
		if name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix; getenv(name) == "" {
			name = "OTEL_EXPORTER_OTLP_" + suffix
		}
		return name, strings.TrimSpace(getenv(name))
	}
	name, endpoint := setting("ENDPOINT")
	if endpoint == "" || strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || getenv("OTEL_TRACES_EXPORTER") == "none" {
		return false, nil
	}
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return false, fmt.Errorf("%s must be an http or https URL, such as http://collector:4318", name)
	}
	if name, protocol := setting("PROTOCOL"); cmp.Or(protocol, "http/protobuf") != "http/protobuf" {
		return false, fmt.Errorf("%s is %q: it must be http/protobuf, which collectors serve on port 4318. OTEL_TRACES_EXPORTER=none turns traces off", name, protocol)
	}
	return true, nil
}
