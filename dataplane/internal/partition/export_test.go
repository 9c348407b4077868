package partition

const (
	ChannelRejections     = channelRejections
	ChannelRejectionBytes = channelRejectionBytes
)

var (
	ErrUnknownCommand    = errUnknownCommand
	ErrIncompleteCommand = errIncompleteCommand
)
