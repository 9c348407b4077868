package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/valyala/fasthttp"
)

const (
	// senders is as many as the benchmark has connections.
	senders = 256
	// The consumer fetches ahead, so that no sender waits for the server.
	fetchedAhead = 1024
	retryDelay   = time.Second
)

// deliver starts a durable consumer that POSTs each event until it gets a 2xx.
func deliver(ctx context.Context, c config, js jetstream.JetStream) (stop func(), err error) {
	receiver, err := url.Parse(c.receiverURL)
	if err != nil {
		return nil, err
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, streamName, jetstream.ConsumerConfig{
		Durable: "endpoint", AckPolicy: jetstream.AckExplicitPolicy, AckWait: 2 * timeout, MaxAckPending: 16 * fetchedAhead,
	})
	if err != nil {
		return nil, err
	}
	due := make(chan jetstream.Msg, senders)
	consuming, err := consumer.Consume(func(message jetstream.Msg) { due <- message }, jetstream.PullMaxMessages(fetchedAhead))
	if err != nil {
		return nil, err
	}
	client := &fasthttp.HostClient{
		Addr: receiver.Host, DialDualStack: true, MaxConns: senders, MaxIdemponentCallAttempts: 1, WriteBufferSize: bufferBytes,
		ReadTimeout: timeout, WriteTimeout: timeout, NoDefaultUserAgentHeader: true,
	}
	var running sync.WaitGroup
	for range senders {
		running.Go(func() {
			s := newSender(c, client)
			for message := range due {
				// The server sends a message again if neither answer reaches it.
				if s.send(message) {
					_ = message.Ack()
				} else {
					_ = message.NakWithDelay(retryDelay)
				}
			}
		})
	}
	return func() {
		closed := consuming.Closed()
		consuming.Stop()
		<-closed
		close(due)
		running.Wait()
	}, nil
}

// sender makes one attempt at a time, and reuses its buffers.
type sender struct {
	client   *fasthttp.HostClient
	request  fasthttp.Request
	response fasthttp.Response
	mac      hash.Hash
	text     []byte
	sum      [sha256.Size]byte
}

func newSender(c config, client *fasthttp.HostClient) *sender {
	s := &sender{client: client, mac: hmac.New(sha256.New, []byte(c.secret))}
	s.request.SetRequestURI(c.receiverURL)
	s.request.Header.SetMethod(fasthttp.MethodPost)
	s.request.Header.SetContentType("application/json")
	return s
}

// send signs as Hookwheel does, and gives the event's id so that a recipient can ignore a repeat.
func (s *sender) send(message jetstream.Msg) (succeeded bool) {
	metadata, err := message.Metadata()
	if err != nil {
		return false
	}
	s.text = strconv.AppendUint(s.text[:0], metadata.Sequence.Stream, 10)
	s.request.Header.SetBytesV("Idempotency-Key", s.text)

	s.text = strconv.AppendInt(append(s.text[:0], "t="...), time.Now().Unix(), 10)
	s.mac.Reset()
	s.mac.Write(append(s.text[len("t="):], '.'))
	s.mac.Write(message.Data())
	s.text = hex.AppendEncode(append(s.text, ",v1="...), s.mac.Sum(s.sum[:0]))
	s.request.Header.SetBytesV("Retryx-Signature", s.text)

	s.request.SetBodyRaw(message.Data())
	return s.client.Do(&s.request, &s.response) == nil && s.response.StatusCode()/100 == 2
}
