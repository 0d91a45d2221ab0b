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

// The service takes a JWT for 2 s past its expiry, so a new one that is refused sooner than this was never valid.
const minTokenLife = time.Second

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
	failure, ok := errors.AsType[*Error](err)
	if ok && failure.Code == codes.Unauthenticated && c.tokenMayRotate() && time.Since(o.refusedAt) >= minTokenLife {
		// The token may have expired while the call was held. The service did answer, so any outage is over.
		*o = outage{refusedAt: time.Now()}
		return nil
	}
	if o.pauses == nil {
		o.pauses, o.failedAt = transport.NewPauses(), time.Now()
	}
	left := max(c.options.RetryFor, 0) - time.Since(o.failedAt)
	if !ok || !transport.Transient(failure.Code) || left <= 0 {
		return err
	}
	// The service may report the caller's own deadline just before the context does.
	if status.Code(err) != codes.DeadlineExceeded {
		o.reason = err
	}
	return o.explain(transport.Sleep(ctx, min(o.pauses.NextBackOff(), left)))
}

// Dial options can bring credentials of their own, and do not show whether they do.
func (c *Client) tokenMayRotate() bool {
	return c.options.TokenFunc != nil || c.options.Token == "" && len(c.options.DialOptions) > 0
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
