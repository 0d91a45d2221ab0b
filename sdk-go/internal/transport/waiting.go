package transport

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	firstPause = 50 * time.Millisecond
	maxPause   = 2 * time.Second
)

// NewPauses paces the attempts that follow a failure.
func NewPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: firstPause, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: maxPause}
}

// Sleep ends early with the context, and returns its error.
func Sleep(ctx context.Context, duration time.Duration) error {
	await(ctx, nil, time.After(duration))
	return ctx.Err()
}

// Signal wakes whoever waits on a channel with room for one, and never blocks.
func Signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func await(ctx context.Context, signal <-chan struct{}, timeout <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-timeout:
	}
}
