package serve

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhichVariablesTurnTracesOn(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.test:4318 "
	for environment, want := range map[string]string{
		"":                                 "false <nil>",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "false <nil>",
		endpoint:                           "true <nil>",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector.test/v1/traces":                          "true <nil>",
		endpoint + "OTEL_SDK_DISABLED=TRUE":                                                            "false <nil>",
		endpoint + "OTEL_TRACES_EXPORTER=none":                                                         "false <nil>",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":                                                  `false OTEL_EXPORTER_OTLP_PROTOCOL is "grpc"`,
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf": "true <nil>",
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector.test:4318":                                              "false OTEL_EXPORTER_OTLP_ENDPOINT must be",
	} {
		variables := map[string]string{}
		for setting := range strings.FieldsSeq(environment) {
			name, value, _ := strings.Cut(setting, "=")
			variables[name] = value
		}
		if got := fmt.Sprintln(tracesWanted(func(name string) string { return variables[name] })); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", environment, got, want)
		}
	}
}
