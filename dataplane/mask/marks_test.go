package mask

import (
	"regexp"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// exempt says why a field that looks like a secret has no mark.
var exempt = map[protoreflect.FullName]string{
	"Payload.path":    "maskRequest masks every Payload",
	"Payload.query":   "maskRequest masks every Payload",
	"Payload.headers": "maskRequest masks every Payload",
	"Payload.body":    "maskRequest masks every Payload",

	"AttemptDetails.request_headers":  "maskDetails masks every AttemptDetails",
	"AttemptDetails.response_headers": "maskDetails masks every AttemptDetails",
	"AttemptDetails.response_body":    "maskDetails masks every AttemptDetails",

	"CreateKeyResponse.token":             "the call exists to reveal it",
	"GetEndpointSecretResponse.secret":    "the call exists to reveal it",
	"GetProjectSecretResponse.secret":     "the call exists to reveal it",
	"RotateEndpointSecretResponse.secret": "the call exists to reveal it",
	"RotateProjectSecretResponse.secret":  "the call exists to reveal it",

	"Channel.forward_headers":        "it holds names",
	"Dedupe.header":                  "it holds a name",
	"Endpoint.signature_header":      "it holds a name",
	"EventTypeSource.header":         "it holds a name",
	"OrderingKey.header":             "it holds a name",
	"Project.header_prefix":          "it holds a name",
	"StandardWebhooks.header_prefix": "it holds a name",
	"Verification.header":            "it holds a name",
	"Verification.timestamp_header":  "it holds a name",

	"AuditEntry.actor_key":           "it holds a key's id",
	"ChannelResponse.body":           "it is what senders are told",
	"PreviewEndpointResponse.detail": "viewers cannot make the call",
	"Rejection.detail":               "it quotes neither the request nor a secret",
	"Replica.hash_error":             "it is about a node's storage, and for admins",
	"UnmatchedEndpoint.detail":       "it quotes only the name of a field",
	"Verification.public_url":        "it is the part of an ingest URL before the token",
}

var (
	looksSecret   = regexp.MustCompile(`url|uri|header|secret|token|password|credential|key$|private|auth|cookie|transform|filter|error|detail|body|query|path`)
	isNeverSecret = regexp.MustCompile(`page_token$|^idempotency_key$`)
)

// answerFields yields each field of each message that an answer can contain.
func answerFields(yield func(name protoreflect.FullName, field protoreflect.FieldDescriptor)) {
	const api = "hookwheel.v1"
	seen := make(map[protoreflect.MessageDescriptor]bool)
	var walk func(protoreflect.MessageDescriptor)
	walk = func(message protoreflect.MessageDescriptor) {
		if message == nil || seen[message] || message.ParentFile().Package() != api {
			return
		}
		seen[message] = true
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if !message.IsMapEntry() {
				yield(field.FullName()[len(api+"."):], field)
			}
			walk(field.Message())
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage(api, func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				walk(methods.Get(j).Output())
			}
		}
		return true
	})
}

func TestEveryFieldThatLooksSecretIsMarkedOrExempt(t *testing.T) {
	used := make(map[protoreflect.FullName]bool)
	answerFields(func(name protoreflect.FullName, field protoreflect.FieldDescriptor) {
		element := field
		if field.IsMap() {
			element = field.MapValue()
		}
		isText, isHeaders := element.Kind() == protoreflect.StringKind, element.Message() == headerType
		suspect := isHeaders || (isText || element.Kind() == protoreflect.BytesKind) &&
			looksSecret.MatchString(field.TextName()) && !isNeverSecret.MatchString(field.TextName())
		switch marked := markOf(field) != unmarked; {
		case marked && !isText:
			t.Errorf("%s is marked, but only texts can be", name)
		case suspect && !marked && exempt[name] == "":
			t.Errorf("%s looks like a secret: give it the option hookwheel.v1.secret, or add it to exempt", name)
		case suspect && !marked:
			used[name] = true
		}
	})
	for name := range exempt {
		if !used[name] {
			t.Errorf("%s needs no exemption", name)
		}
	}
}
