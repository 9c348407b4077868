package configfile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func read(content string) (*File, error) {
	return Read(&input.Files{Stdin: strings.NewReader(content)}, "-")
}

func wantConfig(t *testing.T, name, content, wantJSON string) {
	t.Helper()
	want := new(hookwheelv1.Config)
	if err := protojson.Unmarshal([]byte(wantJSON), want); err != nil {
		t.Fatal(err)
	}
	if file, err := read(content); err != nil {
		t.Errorf("%s: %v", name, err)
	} else if !proto.Equal(file.Config, want) {
		t.Errorf("%s:\n got %v\nwant %v", name, file.Config, want)
	}
}

const sample = `# Orders, für alle
version: 1
endpoints:
- name: 2030 # not a number
  url: https://example.test/#a
  secret: 12345678901234567890123.10
  paused: no
  ordering: fifo_per_key
  headers:
    X-Zeros: 007
    X-Date: 2030-01-31
    X-Flag: True
    X-Hex: 0x1F
    X-Empty: ""
  retry: {preset: ladder, schedule: [90s, 2h, 1d]}
  tls:
    ca_certificates: |
      one
      two
`

const sampleJSON = `{"version": 1, "endpoints": [{"name": "2030", "url": "https://example.test/#a", "secret": "12345678901234567890123.10",
 "paused": false, "ordering": "ORDERING_FIFO_PER_KEY", "tls": {"caCertificates": "one\ntwo\n"},
 "headers": {"X-Zeros": "007", "X-Date": "2030-01-31", "X-Flag": "True", "X-Hex": "0x1F", "X-Empty": ""},
 "retry": {"preset": "RETRY_PRESET_LADDER", "schedule": ["90s", "7200s", "86400s"]}}]}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, content := range map[string]string{
		"plain":            sample,
		"BOM":              "\ufeff" + sample,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"document markers": "---\n" + sample + "---\n# the end\n",
		"tab after colon":  strings.Replace(sample, "paused: ", "paused:\t", 1),
		"JSON":             sampleJSON,
		"JSON with tabs":   strings.ReplaceAll(sampleJSON, "\n ", "\n\t"),
	} {
		wantConfig(t, name, content, sampleJSON)
	}
	wantConfig(t, "tabs", "channels:\n\t- name: a\n\t-\n\t\tname: b\n\t\tlabels:\n\t\t\tc: d\n", `{"channels": [{"name": "a"}, {"name": "b", "labels": {"c": "d"}}]}`)
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	wantConfig(t, "merge", `
x-slow: &slow {timeout: 30s, max_concurrency: 2, headers: &team {X-Team: web}}
x-fast: &fast {<<: *slow, timeout: 1s}
endpoints:
  - {name: a, <<: *fast}
  - {<<: [*slow, *fast], name: b, max_concurrency: null, headers: {<<: *team, X-More: 1}}
channels:
`, `{"endpoints": [{"name": "a", "timeout": "1s", "max_concurrency": 2, "headers": {"X-Team": "web"}},
		{"name": "b", "timeout": "30s", "headers": {"X-Team": "web", "X-More": "1"}}]}`)
}

func TestRefusalsGiveTheLineAndTheCause(t *testing.T) {
	t.Setenv("BLANK", " ")
	const head = "version: 1\nendpoints:\n  - name: a\n    "
	for content, want := range map[string]string{
		"# nothing\n":                                 "stdin: it is empty",
		"- name: a\n":                                 "line 1: must be lines of `name: value`, not a list",
		"version: 1\n---\nversion: 1\n":               "line 2: a second document",
		"version: 1\nowner: caf\xe9 \n":               "line 2: invalid trailing UTF-8 octet (value: 32); save the file as UTF-8",
		"version:\u00a01\nowner: a\n":                 "line 1 has a non-breaking space",
		"```yaml\nversion: 1\n```\n":                  "remove Markdown's fences",
		"endpoint:\n":                                 `line 1: there is no field "endpoint" here; did you mean endpoints?`,
		head + "timout: 5s":                           `line 4: endpoints[0]: there is no field "timout" here; did you mean timeout?`,
		head + "name: b":                              "line 4: endpoints[0].name: is given twice, also on line 3",
		head + "event_types: [a]\n    eventTypes: []": "line 5: endpoints[0].eventTypes: is given twice",
		head + "timeout: 5":                           `line 4: endpoints[0].timeout: "5" is not a duration`,
		head + "retry: {preset: fast}":                `line 4: endpoints[0].retry.preset: "fast" is not one of exponential, ladder`,
		head + "retry: ladder":                        "line 4: endpoints[0].retry: must be lines of",
		head + "max_concurrency: 1.5":                 "line 4: endpoints[0].max_concurrency: \"1.5\" is not a whole number",
		head + "channels: a":                          "line 4: endpoints[0].channels: must be a list",
		head + "ordering_key: {header: a, field: b}":  "line 4: endpoints[0].ordering_key: give header or field, not both",
		head + "secret: #hush":                        "line 4: endpoints[0].secret: has no value",
		head + "secret: &hush":                        "line 4: endpoints[0].secret: has no value",
		head + "secret: *hush":                        "line 4: * starts an alias",
		head + "secret: !hush":                        "line 4: endpoints[0].secret: YAML reads what starts with !",
		head + "secret: ! hush":                       "line 4: endpoints[0].secret: YAML reads what starts with !",
		head + "secret: {hush}":                       "line 4: endpoints[0].secret: must be text, {env: NAME} or {file: PATH}",
		head + "secret: [hush]":                       "line 4: endpoints[0].secret: must be a single value",
		head + "filter: ${TEXT}":                      "line 4: endpoints[0].filter: ${...} is not replaced",
		head + "secret: {env: NO_SUCH_VARIABLE}":      "line 4: endpoints[0].secret: the environment variable NO_SUCH_VARIABLE is not set",
		head + "secret: {env: BLANK}":                 "BLANK is empty",
		head + "secret: {file: missing}":              "line 4: endpoints[0].secret: open ",
		head + "secret: \"hush":                       "line 4",
		head + "headers: {Authorization:hush}":        "line 4: endpoints[0].headers: a colon needs a space",
		head + "headers: {X-A: null}":                 "line 4: endpoints[0].headers.X-A: YAML reads null as no value",
		head + "paused: true\n\turl: hush":            "tab",
		head + "retry:\n\t\tpreset: ladder":           "tab",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q:\n got %v\nwant %s", content, err, want)
		}
	}
	_, err := read("endpoints:\n" + strings.Repeat("  - {title: a}\n", 100))
	if got := strings.Count(fmt.Sprint(err), "no field"); got != maxFaults {
		t.Errorf("%d faults were reported, want %d", got, maxFaults)
	}
}

func TestASyntaxErrorNamesTabsIfTheyIndent(t *testing.T) {
	const tabbed = "version: 1\nendpoints:\n\t- name: t\n\t\turl: http://127.0.0.1:38300/t\n"
	hint := func(line int) string {
		return fmt.Sprintf("; the likely cause is tabs in the indentation, as on line %d: indent with spaces", line)
	}
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(tabbed)
	if err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{
		tabbed:                                   hint(4),
		"\ufeff" + tabbed:                        hint(4),
		utf16:                                    hint(4),
		strings.ReplaceAll(tabbed, "\n", "\r\n"): hint(4),
		strings.ReplaceAll(tabbed, "\n", "\r"):   hint(4),
		strings.ReplaceAll(tabbed, "\t\t", "\t\t\t\t"): hint(4),
		"channels:\n\t- name: a\nowner: a: b\n":        hint(2),
	} {
		if _, err := read(content); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", content, err, want)
		}
	}
	for _, content := range []string{
		"version: 1\nowner: a: b\n",
		"version:\t1\nowner: a: b\n",
		"owner: a: b\n\t\n\t# a comment\n",
		"x-script: |\n  if (a) {\n  \tb()\n  }\nowner: a: b\n",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), "not valid YAML") || strings.Contains(err.Error(), "tab") {
			t.Errorf("%q: got %v, want a syntax error with no word of tabs", content, err)
		}
	}
}

// Each of these would take years, or all memory, if it were expanded.
func TestAliasBombsAreRefused(t *testing.T) {
	merges, lists := "x-0: &a0 {name: a}\n", "x-0: &a0 [a]\n"
	for i := 1; i <= 25; i++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, aliases)
		lists += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, aliases)
	}
	many := func(alias string) string { return "[" + strings.Repeat(alias+",", 5000) + "]" }
	for content, want := range map[string]string{
		merges + "endpoints: [*a25]":                                                              "aliases expand",
		lists + "endpoints: [{channels: *a25}]":                                                   "must be a single value",
		"endpoints: [&self {<<: [*self, *self]}]":                                                 "refer to themselves",
		"x-e: &e {channels: " + many("a") + "}\nendpoints: " + many("*e"):                         "aliases expand",
		"x-t: &t " + strings.Repeat("a", 1<<20) + "\nendpoints: [{channels: " + many("*t") + "}]": "32 MiB",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %.200v, want %s", content, err, want)
		}
	}
}

func TestVariablesAndFiles(t *testing.T) {
	t.Setenv("TARGET", "https://example.test/hush\r")
	dir := t.TempDir()
	for name, content := range map[string]string{
		"-":      "\ufeff0012\r\n",
		"ca.pem": "one\r\ntwo\r\n",
		"a.yaml": "endpoints:\n- url: {env: TARGET}\n  headers:\n    X-A:\n      file: '-'\n  tls: {ca_certificates: {file: ca.pem}}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := Read(new(input.Files), filepath.Join(dir, "a.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if got := file.Config.Endpoints[0]; got.GetUrl() != "https://example.test/hush" || got.Headers["X-A"] != "0012" || got.Tls.GetCaCertificates() != "one\ntwo" {
		t.Errorf("endpoint = %v", got)
	}
	if want := []string{"endpoints[0].url", "endpoints[0].headers.X-A"}; !slices.Equal(file.SecretFields, want) {
		t.Errorf("secret fields = %q, want %q", file.SecretFields, want)
	}
}

func TestTheServersProblemsGetLines(t *testing.T) {
	file, err := read(sample)
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]string{
		"endpoints[0].retry.schedule[1]": "stdin: line 15: endpoints[0].retry.schedule[1]: bad",
		"endpoints[0].headers[X-Date]":   "stdin: line 11: endpoints[0].headers[X-Date]: bad",
		"endpoints[0].ordering_key":      "stdin: line 4: endpoints[0].ordering_key: bad",
		"owner":                          "stdin: owner: bad",
		"":                               "stdin: bad",
	} {
		if got := file.Explain([]*hookwheelv1.ConfigProblem{{Field: field, Message: "bad"}}); got.Error() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

// Every field of the schema takes part, so one of a type that cannot be written fails here.
func TestFormatThenReadGivesTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	for range 300 {
		config := new(hookwheelv1.Config)
		fill(config.ProtoReflect(), random)
		document, err := Format(config)
		if err != nil {
			t.Fatal(err)
		}
		if file, err := read(string(document)); err != nil || !proto.Equal(file.Config, config) {
			t.Fatalf("%v\n%s\nwant %v", err, document, config)
		}
	}
}

func fill(message protoreflect.Message, random *rand.Rand) {
	known := message.Descriptor().Fields()
	for i := range known.Len() {
		switch field := known.Get(i); {
		case random.IntN(4) == 0 || strings.HasSuffix(field.TextName(), "_time"):
		case field.IsMap():
			message.Mutable(field).Map().Set(protoreflect.ValueOfString(randomText(random)).MapKey(), protoreflect.ValueOfString(randomText(random)))
		case field.IsList():
			list := message.Mutable(field).List()
			list.Append(randomValue(field, list.NewElement(), random))
		default:
			message.Set(field, randomValue(field, message.NewField(field), random))
		}
	}
}

func randomValue(field protoreflect.FieldDescriptor, empty protoreflect.Value, random *rand.Rand) protoreflect.Value {
	switch typed := empty.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(randomText(random))
	case bool:
		return protoreflect.ValueOfBool(random.IntN(2) == 0)
	case int32:
		return protoreflect.ValueOfInt32(random.Int32())
	case uint32:
		return protoreflect.ValueOfUint32(random.Uint32N(100))
	case float64:
		return protoreflect.ValueOfFloat64(random.ExpFloat64() / 1e5)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOfEnum(field.Enum().Values().Get(1).Number())
	case protoreflect.Message:
		if !isGroup(field) {
			unit := []time.Duration{time.Nanosecond, time.Millisecond, time.Hour}[random.IntN(3)]
			return protoreflect.ValueOfMessage(durationpb.New(unit * time.Duration(random.IntN(100_000))).ProtoReflect())
		}
		fill(typed, random)
	}
	return empty
}

func randomText(random *rand.Rand) (text string) {
	pieces := []string{"a", "007", "null", "~", "no", "<<", " ", "\t", "\n", "\n", "\r", "#", ":", ",", "- ", "?", "***", "!", "&", "${A}", "{", "]", "'", `"`, `\`, "é", "\u2028", "\ufeff", "\x1b", "---"}
	for range random.IntN(5) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}
