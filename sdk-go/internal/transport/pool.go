// Package transport connects to the replicas of the service, and spreads calls over them.
package transport

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// How long an address that has failed a call is passed over, while others are fine.
const avoidFor = 5 * time.Second

// gRPC would take such a URL for a host's name, and fail to resolve it for as long as calls are retried.
var webURL = regexp.MustCompile(`(?i)^(https?|grpcs?)://`)

// SplitAddresses reads a list with commas.
func SplitAddresses(list string) ([]string, error) {
	var addresses []string
	for address := range strings.SplitSeq(list, ",") {
		if address = strings.TrimSpace(address); address == "" {
			return nil, fmt.Errorf("the list of addresses %q has an empty one", list)
		}
		if webURL.MatchString(address) {
			return nil, fmt.Errorf("the address %q is a URL: give host:port of the gRPC port, and Options.TLS for TLS", address)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// Pool gives calls to its addresses in turn.
type Pool struct {
	endpoints []*endpoint
	turn      atomic.Uint64
}

type endpoint struct {
	*grpc.ClientConn
	failedAt atomic.Pointer[time.Time]
}

// NewPool makes no connection until the first call.
func NewPool(addresses []string, dialer Dialer) (*Pool, error) {
	p := &Pool{}
	for _, address := range addresses {
		conn, err := dialer.Dial(address, EveryReplica)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot use the address %q: %w", address, err), p.Close())
		}
		p.endpoints = append(p.endpoints, &endpoint{ClientConn: conn})
	}
	return p, nil
}

// Invoke implements grpc.ClientConnInterface.
func (p *Pool) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	e := p.pick()
	return e.note(e.Invoke(ctx, method, request, response, options...))
}

// NewStream implements grpc.ClientConnInterface.
func (p *Pool) NewStream(ctx context.Context, kind *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	e := p.pick()
	stream, err := e.NewStream(ctx, kind, method, options...)
	if err != nil {
		return nil, e.note(err)
	}
	return notingStream{stream, e}, nil
}

// Close fails the open calls.
func (p *Pool) Close() (err error) {
	for _, e := range p.endpoints {
		err = errors.Join(err, e.Close())
	}
	return err
}

// pick takes the next address that is fine, or simply the next if none is.
func (p *Pool) pick() *endpoint {
	next := func() *endpoint { return p.endpoints[p.turn.Add(1)%uint64(len(p.endpoints))] }
	for range p.endpoints {
		e := next()
		if at := e.failedAt.Load(); (at == nil || time.Since(*at) > avoidFor) && e.GetState() != connectivity.TransientFailure {
			return e
		}
	}
	return next()
}

func (e *endpoint) note(err error) error {
	if Transient(status.Code(err)) {
		e.failedAt.Store(new(time.Now()))
	}
	return err
}

type notingStream struct {
	grpc.ClientStream
	endpoint *endpoint
}

func (s notingStream) RecvMsg(message any) error {
	return s.endpoint.note(s.ClientStream.RecvMsg(message))
}

// Transient tells whether the same call may succeed later. It may also have taken effect already.
func Transient(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.DeadlineExceeded
}
