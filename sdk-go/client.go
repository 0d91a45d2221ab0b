// Package weir defines workflows, starts and follows their runs, and serves their tasks.
// All workflow logic is in the service.
package weir

import (
	"cmp"
	"context"
	"crypto/tls"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "weir/sdk-go/gen/weir/v1"
)

// Options configure a Client. Every field is optional.
type Options struct {
	// Address is a gRPC target. Defaults to WEIR_ADDRESS, else 127.0.0.1:7400.
	Address string
	// Namespace defaults to WEIR_NAMESPACE, else "default".
	Namespace string
	// Token is a bearer token. Defaults to WEIR_TOKEN.
	Token string
	// TLS turns TLS on. An empty config trusts the system's authorities.
	TLS *tls.Config
	// RetryFor is how long a call is retried after its first failure.
	// Defaults to 2 minutes; a negative value turns retries off.
	RetryFor time.Duration
	// AttemptTimeout bounds one attempt, beyond the time for which the service holds it. Defaults to 15 s.
	AttemptTimeout time.Duration
	// WatchSilence is how long a stream may hear nothing before it reconnects. Defaults to 35 s.
	WatchSilence time.Duration
	// DialOptions are applied after the SDK's own.
	DialOptions []grpc.DialOption
}

// Client is safe for concurrent use.
type Client struct {
	options   Options
	conn      *grpc.ClientConn
	workflows pb.WorkflowServiceClient
	calls     gatherer[*batchedCall]
	open      context.Context
	close     context.CancelFunc
}

// NewClient makes no call: the first use connects.
func NewClient(options Options) (*Client, error) {
	if options.AttemptTimeout < 0 || options.WatchSilence < 0 {
		return nil, invalid("AttemptTimeout and WatchSilence must not be negative")
	}
	options.RetryFor = cmp.Or(options.RetryFor, 2*time.Minute)
	options.AttemptTimeout = cmp.Or(options.AttemptTimeout, 15*time.Second)
	options.WatchSilence = cmp.Or(options.WatchSilence, 35*time.Second)

	common := headers{"weir-namespace": cmp.Or(options.Namespace, os.Getenv("WEIR_NAMESPACE"), "default")}
	if token := cmp.Or(options.Token, os.Getenv("WEIR_TOKEN")); token != "" {
		common["authorization"] = "Bearer " + token
	}
	for name, value := range common {
		for _, char := range value {
			if char < ' ' || char > '~' {
				return nil, invalid("the header %s may hold only printable ASCII", name)
			}
		}
	}
	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	reconnect := backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: maxPause}
	address := cmp.Or(options.Address, os.Getenv("WEIR_ADDRESS"), "127.0.0.1:7400")
	// gRPC would take the whole URL for a host's name, and fail to resolve it for as long as calls are retried.
	if lower := strings.ToLower(address); strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "https://") {
		return nil, invalid("the address %q is a URL: give host:port of the gRPC port, and Options.TLS for TLS", address)
	}
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(common),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"round_robin":{}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: options.AttemptTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
	}, options.DialOptions...)...)
	if err != nil {
		return nil, invalid("cannot use the address %q: %v", address, err)
	}
	c := &Client{options: options, conn: conn, workflows: pb.NewWorkflowServiceClient(conn)}
	c.open, c.close = context.WithCancel(context.Background())
	c.calls.send = c.sendBatch
	return c, nil
}

// Conn serves the generated stubs, with this client's namespace, token and TLS, but without its retries.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Close fails the open calls and ends the workers at once. Stop the workers first to drain them.
func (c *Client) Close() error {
	c.close()
	return c.conn.Close()
}

type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

// TLS may end at a sidecar.
func (headers) RequireTransportSecurity() bool { return false }
