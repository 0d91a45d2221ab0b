package transport

import (
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
)

const maxResponseBytes = 64 << 20

// Balancing says which of the replicas behind one name a connection reaches. It is a gRPC service config.
type Balancing string

// The ways of balancing.
const (
	EveryReplica Balancing = `{"loadBalancingConfig":[{"round_robin":{}}]}`
	AnyReplica   Balancing = `{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}`
)

// Dialer has what all of a client's connections share.
type Dialer struct {
	TLS            *tls.Config
	Headers        *Headers
	ConnectTimeout time.Duration
	// Options are applied last.
	Options []grpc.DialOption
}

// Dial makes no connection until the first call.
func (d Dialer) Dial(address string, balancing Balancing) (*grpc.ClientConn, error) {
	security := insecure.NewCredentials()
	if d.TLS != nil {
		security = credentials.NewTLS(d.TLS)
	}
	reconnect := backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: maxPause}
	options := append([]grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithPerRPCCredentials(d.Headers),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(string(balancing)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: d.ConnectTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
	}, d.Options...)
	// Of resolvers for the same scheme the first counts, so this one comes after the user's.
	return grpc.NewClient(address, append(options, grpc.WithResolvers(promptDNS{resolver.Get("dns")}))...)
}
