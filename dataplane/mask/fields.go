package mask

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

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
