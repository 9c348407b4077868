package keys

import "github.com/hookwheel/hookwheel/dataplane/ids"

const rejection = 'V'

// AllRejections lists the rejections of every channel.
func AllRejections(dst []byte) []byte { return append(dst, rejection) }

// Rejections lists the requests that a channel has refused.
func Rejections(dst []byte, channel ids.ID) []byte { return With(AllRejections(dst), channel) }
