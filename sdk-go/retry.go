package weir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"weir/sdk-go/internal/transport"
)

// How long a token that rotates may be refused before the call fails. Its successor may be a moment late.
const renewalGrace = time.Second

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err()
}

// outage paces the attempts of one call. Its zero value has seen no failure.
type outage struct {
	pauses    *backoff.ExponentialBackOff
	failedAt  time.Time
	refusedAt time.Time
	reason    error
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
	var left time.Duration
	switch failure, ok := errors.AsType[*Error](err); {
	case ok && transport.Transient(failure.Code):
		left = remaining(&o.failedAt, c.options.RetryFor)
	case ok && failure.Code == codes.Unauthenticated && c.tokenMayRotate():
		left = remaining(&o.refusedAt, renewalGrace)
	}
	if left <= 0 {
		return err
	}
	// The service may report the caller's own deadline just before the context does.
	if status.Code(err) != codes.DeadlineExceeded {
		o.reason = err
	}
	if o.pauses == nil {
		o.pauses = transport.NewPauses()
	}
	return o.explain(sleep(ctx, min(o.pauses.NextBackOff(), left)))
}

// remaining starts the clock at its first call.
func remaining(since *time.Time, limit time.Duration) time.Duration {
	if since.IsZero() {
		*since = time.Now()
	}
	return max(limit, 0) - time.Since(*since)
}

// Dial options can bring credentials of their own, and do not show whether they do.
func (c *Client) tokenMayRotate() bool {
	return c.options.TokenFunc != nil || c.options.Token == "" && len(c.options.DialOptions) > 0
}

// retrying repeats an attempt. `held` says that the service may keep it waiting, for longer than a token lasts.
func retrying[Res any](ctx context.Context, c *Client, held bool, attempt func() (Res, error)) (Res, error) {
	var o outage
	for {
		began := time.Now()
		response, err := attempt()
		if err == nil {
			return response, nil
		}
		// A call that was held had been let in, so this is a new expiry, and not the same refusal again.
		if held && status.Code(err) == codes.Unauthenticated && time.Since(began) > renewalGrace {
			o = outage{}
		}
		if err = c.endure(ctx, &o, err); err != nil {
			return response, err
		}
	}
}
