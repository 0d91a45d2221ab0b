package weir

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

const (
	firstPause       = 50 * time.Millisecond
	maxPause         = 2 * time.Second
	maxRequestBytes  = 8 << 20
	maxResponseBytes = 64 << 20
)

type method[Req, Res any] = func(context.Context, Req, ...grpc.CallOption) (Res, error)

func newPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstPause, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: maxPause}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err()
}

// outage paces the attempts of one call. Its zero value has seen no failure.
type outage struct {
	pauses   *backoff.ExponentialBackOff
	giveUpAt time.Time
	reason   error
}

// explain adds why the call was being retried to the error of its context, which alone would hide a wrong address.
func (o *outage) explain(ended error) error {
	if ended == nil || o.reason == nil {
		return ended
	}
	return fmt.Errorf("%w, after an attempt had failed: %v", ended, o.reason)
}

// endure returns nil when it is time for another attempt, or else the error to give the caller.
func (c *Client) endure(ctx context.Context, o *outage, err error) error {
	if ctx.Err() != nil {
		return o.explain(ctx.Err())
	}
	if o.pauses == nil {
		*o = outage{pauses: newPauses(), giveUpAt: time.Now().Add(c.options.RetryFor)}
	}
	left := time.Until(o.giveUpAt)
	if !transient(err) || left <= 0 {
		return err
	}
	// The service may report the caller's own deadline just before the context does.
	if status.Code(err) != codes.DeadlineExceeded {
		o.reason = err
	}
	return o.explain(sleep(ctx, min(o.pauses.NextBackOff(), left)))
}

func retrying[Res any](ctx context.Context, c *Client, attempt func() (Res, error)) (Res, error) {
	var o outage
	for {
		response, err := attempt()
		if err == nil {
			return response, nil
		}
		if err = c.endure(ctx, &o, err); err != nil {
			return response, err
		}
	}
}

// call repeats a request, which must be safe to repeat.
func call[Req proto.Message, Res any](ctx context.Context, c *Client, send method[Req, Res], request Req) (Res, error) {
	if _, err := encode(request); err != nil {
		return *new(Res), err
	}
	return retrying(ctx, c, func() (Res, error) { return callOnce(ctx, c, send, request) })
}

func callOnce[Req proto.Message, Res any](ctx context.Context, c *Client, send method[Req, Res], request Req) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeoutOf(request))
	defer cancel()
	response, err := send(ctx, request)
	return response, c.typed(err)
}

func (c *Client) timeoutOf(request proto.Message) time.Duration {
	if held, ok := request.(interface{ GetWait() *durationpb.Duration }); ok {
		return c.options.AttemptTimeout + held.GetWait().AsDuration()
	}
	return c.options.AttemptTimeout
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

func (c *Client) typed(err error) error {
	if _, done := errors.AsType[*Error](err); done || err == nil {
		return err
	}
	if c.open.Err() != nil {
		return &Error{codes.Canceled, "the client is closed"}
	}
	failure := status.Convert(err)
	// This is how a stream appears that a dying replica or a proxy has reset.
	if failure.Code() == codes.Canceled || failure.Code() == codes.Internal && strings.Contains(failure.Message(), "RST_STREAM") {
		return &Error{codes.Unavailable, failure.Message()}
	}
	var budget *pb.BudgetExceeded
	for _, detail := range failure.Details() {
		if exceeded, ok := detail.(*pb.BudgetExceeded); ok {
			budget = exceeded
		}
	}
	return callError(failure.Code(), failure.Message(), budget)
}
