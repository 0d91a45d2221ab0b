package weir

import (
	"context"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	maxRequestBytes = 8 << 20
	// How long the service gets to close a stream after its last message.
	closingGrace = time.Second
)

type method[Req, Res any] = func(context.Context, Req, ...grpc.CallOption) (Res, error)

// Call gives a unary method of a generated stub on c.Conn() the client's retries and errors. The request must be
// safe to repeat. One of CreateToken is sent once, since a repeat would leave a token whose secret nobody has seen.
func Call[Req proto.Message, Res any](ctx context.Context, c *Client, send func(context.Context, Req, ...grpc.CallOption) (Res, error), request Req) (Res, error) {
	if _, err := encode(request); err != nil {
		return *new(Res), err
	}
	attempt := func() (Res, error) { return callOnce(ctx, c, send, request) }
	if _, once := any(request).(*pb.CreateTokenRequest); once {
		response, err := attempt()
		if err != nil && ctx.Err() != nil {
			err = ctx.Err()
		}
		return response, err
	}
	return retrying(ctx, c, attempt)
}

// Stream is Call for a method that streams. It is retried only until its first message. An error comes last.
func Stream[Req proto.Message, Res any](
	ctx context.Context, c *Client, open func(context.Context, Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Res], error), request Req,
) iter.Seq2[*Res, error] {
	return func(yield func(*Res, error) bool) {
		var o outage
		for heard := false; ; {
			err := receive(ctx, c, open, request, nil, func(message *Res) bool {
				heard = true
				return yield(message, nil)
			})
			if err == nil || err == io.EOF {
				return
			}
			if !heard || ctx.Err() != nil {
				err = c.endure(ctx, &o, err)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func callOnce[Req proto.Message, Res any](ctx context.Context, c *Client, send method[Req, Res], request Req) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.AttemptTimeout+holdOf(request))
	defer cancel()
	response, err := send(ctx, request)
	return response, c.typed(err)
}

// holdOf is how long the request asks the service to hold it.
func holdOf(request proto.Message) time.Duration {
	if held, ok := request.(interface{ GetWait() *durationpb.Duration }); ok {
		return held.GetWait().AsDuration()
	}
	return 0
}

// encode refuses an oversized request, since gRPC would refuse it with a code that invites retries.
func encode(request proto.Message) ([]byte, error) {
	encoded, err := proto.Marshal(request)
	if err != nil {
		return nil, invalid("%v", err)
	}
	if len(encoded) > maxRequestBytes {
		return nil, invalid("the request takes %d bytes, and the service reads %d at most", len(encoded), maxRequestBytes)
	}
	return encoded, nil
}

// receive reads one stream. It returns nil if `take` wanted no more or has had the last message, and otherwise
// io.EOF at the stream's end. `isLast` may be nil.
func receive[Req, Res any](
	ctx context.Context, c *Client, open method[Req, grpc.ServerStreamingClient[Res]], request Req, isLast, take func(*Res) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(c.options.WatchSilence, cancel)
	defer silence.Stop()
	stream, err := open(ctx, request)
	for err == nil {
		var message *Res
		if message, err = stream.Recv(); err != nil {
			break
		}
		last := isLast != nil && isLast(message)
		if last {
			// The service closes the stream next. Leaving first would reset it, and a burst of resets ends the connection.
			silence.Reset(closingGrace)
			_, _ = stream.Recv()
		}
		// A slow reader is not a silent service.
		silence.Stop()
		if !take(message) || last {
			return nil
		}
		silence.Reset(c.options.WatchSilence)
	}
	if err == io.EOF {
		return err
	}
	return c.typed(err)
}
