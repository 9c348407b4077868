package commands

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/fields"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
)

// This file has the flags and views that several kinds of object share.

func labelFlag() fields.Flag {
	return fields.New("labels", "a note of your own, as `name=value`").Named("label")
}

func etagFlag() fields.Flag {
	return fields.New("etag", "refuse unless it still has this `etag`")
}

func headerFlag() fields.Flag {
	return fields.New("headers", "add a header to deliveries, as `'Name: value'`").Named("header").Secret()
}

func partitionFlag() fields.Flag {
	return fields.New("partition", "keep it in this partition for good (default: chosen for you)")
}

func retryFlags() []fields.Flag {
	return []fields.Flag{
		fields.New("retry.preset", "ready-made retry policy").Named("retry"),
		fields.New("retry.max_attempts", "the most attempts, the first included: 1 to 100"),
		fields.New("retry.initial_delay", "delay before the first retry"),
		fields.New("retry.schedule", "delay before each retry, such as 1s,1m,1h"),
		fields.New("retry.stop_statuses", "HTTP `status` that ends a delivery at once").Named("retry-stop-status"),
	}
}

func rotationFlags() []fields.Flag {
	return []fields.Flag{
		fields.New("secret", "the new secret, 16 to 256 bytes (default: a generated one)").Secret(),
		fields.New("grace_period", "how long the old secret also signs (default 24h)"),
	}
}

type secretAnswer interface {
	proto.Message
	GetSecret() string
}

// showSecret prints the secret alone, for $(...).
func showSecret[Res secretAnswer](s *session, response Res) error {
	s.out.Data([]byte(response.GetSecret() + "\n"))
	return nil
}

func showRotation[Res interface {
	secretAnswer
	GetPreviousExpireTime() *timestamppb.Timestamp
}](s *session, response Res) error {
	defer s.note("The old secret signs until %s.", show.Time(response.GetPreviousExpireTime()))
	return showSecret(s, response)
}
