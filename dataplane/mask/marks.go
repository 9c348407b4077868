package mask

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	unmarked      = hookwheelv1.SecretKind_SECRET_KIND_UNSPECIFIED
	writeOnly     = hookwheelv1.SecretKind_SECRET_KIND_WRITE_ONLY
	urlSetting    = hookwheelv1.SecretKind_SECRET_KIND_URL_SETTING
	calledURL     = hookwheelv1.SecretKind_SECRET_KIND_CALLED_URL
	customHeaders = hookwheelv1.SecretKind_SECRET_KIND_CUSTOM_HEADERS
	ingestURL     = hookwheelv1.SecretKind_SECRET_KIND_INGEST_URL
	filter        = hookwheelv1.SecretKind_SECRET_KIND_FILTER
	errorMessage  = hookwheelv1.SecretKind_SECRET_KIND_ERROR
)

// markOf returns the mark that a field has in its proto.
func markOf(field protoreflect.FieldDescriptor) hookwheelv1.SecretKind {
	return proto.GetExtension(field.Options(), hookwheelv1.E_Secret).(hookwheelv1.SecretKind)
}

// headerType is in every message that contains a stored request or response.
var headerType = new(hookwheelv1.Header).ProtoReflect().Descriptor()

// typesWithSecrets caches the results of canHoldSecrets.
var typesWithSecrets sync.Map

// CanHoldSecrets reports whether Reader.Mask could change a message of this one's type.
func CanHoldSecrets(message proto.Message) bool {
	return canHoldSecrets(message.ProtoReflect().Descriptor())
}

func canHoldSecrets(message protoreflect.MessageDescriptor) bool {
	known, found := typesWithSecrets.Load(message)
	if !found {
		known = reachesSecret(message, make(map[protoreflect.MessageDescriptor]bool))
		typesWithSecrets.Store(message, known)
	}
	return known.(bool)
}

func reachesSecret(message protoreflect.MessageDescriptor, seen map[protoreflect.MessageDescriptor]bool) bool {
	seen[message] = true
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if inner := field.Message(); markOf(field) != unmarked || inner != nil && !seen[inner] && reachesSecret(inner, seen) {
			return true
		}
	}
	return message == headerType
}

// markedTexts returns the texts in a message's own marked fields.
func markedTexts(message proto.Message) (texts []string) {
	copied := proto.Clone(message).ProtoReflect()
	for field := range copied.Range {
		if markOf(field) != unmarked {
			rewrite(copied, field, func(_, text string) string {
				texts = append(texts, text)
				return text
			})
		}
	}
	return texts
}

// innerMessages returns the messages in a field, be it single, a list or a map.
func innerMessages(field protoreflect.FieldDescriptor, value protoreflect.Value) (inner []protoreflect.Message) {
	switch {
	case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
	case field.IsMap():
		for _, entry := range value.Map().Range {
			inner = append(inner, entry.Message())
		}
	case field.IsList():
		for i := range value.List().Len() {
			inner = append(inner, value.List().Get(i).Message())
		}
	default:
		inner = append(inner, value.Message())
	}
	return inner
}

// rewrite passes each text of a field through change, with its key if the field is a map.
func rewrite(message protoreflect.Message, field protoreflect.FieldDescriptor, change func(key, text string) string) {
	switch value := message.Get(field); {
	case field.IsMap():
		for key, entry := range value.Map().Range {
			value.Map().Set(key, protoreflect.ValueOfString(change(key.String(), entry.String())))
		}
	case field.IsList():
		for i := range value.List().Len() {
			value.List().Set(i, protoreflect.ValueOfString(change("", value.List().Get(i).String())))
		}
	default:
		message.Set(field, protoreflect.ValueOfString(change("", value.String())))
	}
}

// Fields masks the fields of settings that a configuration file has marked as
// secret. It knows them by paths such as "oauth2.client_id" and "headers.X-Team".
func Fields(settings proto.Message, paths []string) {
	if len(paths) == 0 {
		return
	}
	RewriteTexts(settings, func(path, text string) string {
		if slices.Contains(paths, path) {
			return whole(text)
		}
		return text
	})
}

// RewriteTexts passes each text that a configuration file can mark as secret
// through change. That is each text that is not in a list.
func RewriteTexts(settings proto.Message, change func(path, text string) string) {
	rewriteTexts(settings.ProtoReflect(), "", change)
}

func rewriteTexts(message protoreflect.Message, prefix string, change func(path, text string) string) {
	for field, value := range message.Range {
		path := prefix + field.TextName()
		switch {
		case field.IsList():
		case field.IsMap():
			rewrite(message, field, func(key, text string) string { return change(path+"."+key, text) })
		case field.Message() != nil:
			rewriteTexts(value.Message(), path+".", change)
		case field.Kind() == protoreflect.StringKind:
			rewrite(message, field, func(_, text string) string { return change(path, text) })
		}
	}
}

// IsCredentialSetting reports whether a field is marked as a setting in which users write credentials.
func IsCredentialSetting(field protoreflect.FieldDescriptor) bool {
	switch markOf(field) {
	case hookwheelv1.SecretKind_SECRET_KIND_WRITE_ONLY, hookwheelv1.SecretKind_SECRET_KIND_URL_SETTING, hookwheelv1.SecretKind_SECRET_KIND_CUSTOM_HEADERS:
		return true
	default:
		return false
	}
}
