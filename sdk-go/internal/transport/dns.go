package transport

import (
	"context"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	minLookupInterval = time.Second
	// Finds a name's new addresses while the old ones still answer, or drop packets in silence.
	maxLookupInterval = 10 * time.Second
)

// promptDNS makes a new one of gRPC's DNS resolvers for each lookup. One alone would look at most every 30 s,
// and the only setting for that would change every other gRPC client in the program too.
type promptDNS struct{ resolver.Builder }

func (b promptDNS) Build(target resolver.Target, conn resolver.ClientConn, options resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lookups{ClientConn: conn, cancel: cancel, answered: make(chan struct{}, 1), wanted: make(chan struct{}, 1)}
	current, err := b.Builder.Build(target, l, options)
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		// The target has been accepted once, so building it again does not fail.
		for err == nil {
			await(ctx, l.answered, nil)
			current.Close()
			await(ctx, nil, time.After(minLookupInterval))
			await(ctx, l.wanted, time.After(maxLookupInterval-minLookupInterval))
			if ctx.Err() != nil {
				return
			}
			current, err = b.Builder.Build(target, l, options)
		}
	}()
	return l, nil
}

// lookups is the resolver that the connection sees, and the connection that each of gRPC's resolvers sees.
type lookups struct {
	resolver.ClientConn
	cancel           context.CancelFunc
	answered, wanted chan struct{}
}

func (l *lookups) UpdateState(state resolver.State) error {
	defer Signal(l.answered)
	err := l.ClientConn.UpdateState(state)
	if err != nil {
		Signal(l.wanted)
	}
	return err
}

func (l *lookups) ReportError(err error) {
	l.ClientConn.ReportError(err)
	Signal(l.wanted)
	Signal(l.answered)
}

func (l *lookups) ResolveNow(resolver.ResolveNowOptions) { Signal(l.wanted) }

func (l *lookups) Close() { l.cancel() }
