package weir

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

var callsField = new(pb.BatchRequest).ProtoReflect().Descriptor().Fields().ByName("calls").Number()

type batchedCall struct {
	ctx     context.Context
	encoded []byte
	timeout time.Duration
	reply   chan batchReply
}

// batchReply with neither field tells the caller that it was alone, and should make the plain call.
type batchReply struct {
	answer *pb.BatchAnswer
	err    error
}

func (b *batchedCall) bytes() int { return len(b.encoded) }

// batched is Call for a request that can share a Batch, in which it is `wrapped`.
func batched[Req proto.Message, Res any](
	ctx context.Context, c *Client, send method[Req, *Res], request Req,
	wrapped *pb.BatchCall, unwrap func(*pb.BatchAnswer) *Res,
) (*Res, error) {
	// Headers, such as a trace context, would apply to the whole batch.
	if _, has := metadata.FromOutgoingContext(ctx); has {
		return Call(ctx, c, send, request)
	}
	// Encoded here, so that a call that cannot be encoded fails alone.
	encoded, err := encode(wrapped)
	if err != nil {
		return nil, err
	}
	return retrying(ctx, c, func() (*Res, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		queued := &batchedCall{ctx, encoded, c.options.AttemptTimeout + holdOf(request), make(chan batchReply, 1)}
		c.calls.add(queued)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case reply := <-queued.reply:
			if reply == (batchReply{}) {
				return callOnce(ctx, c, send, request)
			}
			if failure := reply.answer.GetError(); failure != nil {
				return nil, callError(codes.Code(failure.Code), failure.Message, failure.Budget)
			}
			return unwrap(reply.answer), reply.err
		}
	})
}

func (c *Client) sendBatch(calls []*batchedCall) {
	if len(calls) == 1 {
		calls[0].reply <- batchReply{}
		return
	}
	var encoded []byte
	var timeout time.Duration
	for _, each := range calls {
		encoded = protowire.AppendBytes(protowire.AppendTag(encoded, callsField, protowire.BytesType), each.encoded)
		timeout = max(timeout, each.timeout)
	}
	request := &pb.BatchRequest{}
	request.ProtoReflect().SetUnknown(encoded)

	// One caller's cancellation must not end the others' calls, so the request lives until nobody waits for it.
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var waiting atomic.Int32
	waiting.Store(int32(len(calls)))
	unanswered := make(map[int32]func() bool, len(calls))
	var abandoned atomic.Bool
	leave := func() {
		if waiting.Add(-1) == 0 && abandoned.Load() {
			cancel()
		}
	}
	for index, each := range calls {
		unanswered[int32(index)] = context.AfterFunc(each.ctx, func() {
			abandoned.Store(true)
			leave()
		})
	}
	reply := func(index int32, with batchReply) {
		if stop, ok := unanswered[index]; ok {
			delete(unanswered, index)
			if stop() {
				leave()
			}
			calls[index].reply <- with
		}
	}

	stream, err := c.workflows.Batch(ctx, request)
	for err == nil {
		var response *pb.BatchResponse
		response, err = stream.Recv()
		for _, answer := range response.GetAnswers() {
			reply(answer.Index, batchReply{answer: answer})
		}
	}
	if err == io.EOF {
		err = &Error{codes.Unavailable, "the batch ended without an answer"}
	}
	for index := range unanswered {
		reply(index, batchReply{err: c.typed(err)})
	}
}
