package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/valyala/fasthttp"
)

const (
	streamName = "events"
	// One system call moves a whole request of the usual sizes.
	bufferBytes = 16 << 10
	timeout     = 30 * time.Second
)

// serve accepts and delivers events until ctx ends.
func serve(ctx context.Context, c config, listener net.Listener) error {
	// DontListen turns off the client port. The ports for monitoring, clusters, gateways, leaf
	// nodes, WebSockets and MQTT are off unless they are set, and so is every outgoing connection.
	broker, err := server.NewServer(&server.Options{
		DontListen: true, Host: "127.0.0.1", NoSigs: true, JetStream: true, StoreDir: c.dir, SyncAlways: c.fsync,
	})
	if err != nil {
		return err
	}
	broker.ConfigureLogger()
	broker.Start()
	defer broker.Shutdown()
	if !broker.ReadyForConnections(timeout) {
		return errors.New("the NATS server did not start")
	}
	// With a connection each, a publisher's acknowledgement does not wait behind the consumer's messages.
	publisher, err := connect(broker)
	if err != nil {
		return err
	}
	defer publisher.Conn().Close()
	consumer, err := connect(broker)
	if err != nil {
		return err
	}
	defer consumer.Conn().Close()
	// Delivered events stay in the stream, as they do in Hookwheel's history.
	_, err = publisher.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: streamName, Storage: jetstream.FileStorage})
	if err != nil {
		return fmt.Errorf("create the stream: %w", err)
	}
	stop, err := deliver(ctx, c, consumer)
	if err != nil {
		return fmt.Errorf("start the consumer: %w", err)
	}
	defer stop()
	front := &fasthttp.Server{Handler: accept(ctx, publisher), ReadBufferSize: bufferBytes, NoDefaultServerHeader: true, NoDefaultDate: true}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	return front.Serve(listener)
}

// connect makes a connection that stays inside the process.
func connect(broker *server.Server) (jetstream.JetStream, error) {
	connection, err := nats.Connect("", nats.InProcessServer(broker), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	return jetstream.New(connection)
}

// accept answers a request once the stream has acknowledged its body.
func accept(ctx context.Context, publisher jetstream.JetStream) fasthttp.RequestHandler {
	return func(request *fasthttp.RequestCtx) {
		if request.IsGet() {
			return // A readiness probe.
		}
		limited, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		ack, err := publisher.Publish(limited, streamName, request.PostBody())
		if err != nil {
			request.Error(err.Error(), fasthttp.StatusServiceUnavailable)
			return
		}
		var answer [32]byte
		request.SetContentType("application/json")
		request.SetBody(append(strconv.AppendUint(append(answer[:0], `{"id":"`...), ack.Sequence, 10), `"}`...))
	}
}
