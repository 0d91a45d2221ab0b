// Package weir starts and follows the runs of workflows, and serves their tasks. Its package flow defines workflows.
// All workflow logic is in the service.
package weir

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// Options configure a Client. Every field is optional.
type Options struct {
	// Address is a gRPC target, or several with commas. Defaults to WEIR_ADDRESS, else 127.0.0.1:7400.
	Address string
	// Namespace defaults to WEIR_NAMESPACE, else "default".
	Namespace string
	// Token is a bearer token. Defaults to WEIR_TOKEN.
	Token string
	// TokenFunc takes the place of Token for one that rotates. It is asked before every call, from any goroutine.
	TokenFunc func(context.Context) (string, error)
	// TLS turns TLS on. An empty config trusts the system's authorities.
	TLS *tls.Config
	// Metadata has further headers for every call.
	Metadata map[string]string
	// Traceparent is asked at each dispatch for the W3C trace context that the run's tasks will carry.
	Traceparent func(context.Context) string
	// RetryFor is how long a call is retried after its first failure.
	// Defaults to 2 minutes; a negative value turns retries off.
	RetryFor time.Duration
	// AttemptTimeout bounds one attempt, beyond the time for which the service holds it. Defaults to 15 s.
	AttemptTimeout time.Duration
	// WatchSilence is how long a watch may hear nothing before it reconnects. Defaults to 35 s.
	WatchSilence time.Duration
	// DialOptions are applied after the SDK's own.
	DialOptions []grpc.DialOption
}

// Client is safe for concurrent use.
type Client struct {
	options   Options
	addresses []string
	dialer    transport.Dialer
	conn      *transport.Pool
	workflows pb.WorkflowServiceClient
	calls     gatherer[*batchedCall]
	// workers has a key for each *Worker that has not been stopped.
	workers sync.Map
	open    context.Context
	close   context.CancelFunc
}

// NewClient makes no call: the first use connects.
func NewClient(options Options) (*Client, error) {
	if options.AttemptTimeout < 0 || options.WatchSilence < 0 {
		return nil, invalid("AttemptTimeout and WatchSilence must not be negative")
	}
	options.RetryFor = cmp.Or(options.RetryFor, 2*time.Minute)
	options.AttemptTimeout = cmp.Or(options.AttemptTimeout, 15*time.Second)
	options.WatchSilence = cmp.Or(options.WatchSilence, 35*time.Second)

	headers, err := headersOf(options)
	if err != nil {
		return nil, invalid("%v", err)
	}
	c := &Client{options: options}
	c.dialer = transport.Dialer{TLS: options.TLS, Headers: headers, ConnectTimeout: options.AttemptTimeout, Options: options.DialOptions}
	if c.addresses, err = transport.SplitAddresses(cmp.Or(options.Address, os.Getenv("WEIR_ADDRESS"), "127.0.0.1:7400")); err != nil {
		return nil, invalid("%v", err)
	}
	if c.conn, err = transport.NewPool(c.addresses, c.dialer); err != nil {
		return nil, invalid("%v", err)
	}
	c.workflows = pb.NewWorkflowServiceClient(c.conn)
	c.open, c.close = context.WithCancel(context.Background())
	c.calls.send = c.sendBatch
	return c, nil
}

// headersOf lets Metadata replace what the environment says, and the other options replace both.
func headersOf(options Options) (*transport.Headers, error) {
	if options.Token != "" && options.TokenFunc != nil {
		return nil, errors.New("set Token or TokenFunc, and not both")
	}
	headers := &transport.Headers{Token: options.TokenFunc}
	err := headers.Set("weir-namespace", cmp.Or(options.Namespace, os.Getenv("WEIR_NAMESPACE"), "default"))
	if token := cmp.Or(options.Token, os.Getenv("WEIR_TOKEN")); token != "" {
		err = errors.Join(err, headers.SetToken(token))
	}
	for name, value := range options.Metadata {
		replaced := strings.EqualFold(name, "weir-namespace") && options.Namespace != "" || strings.EqualFold(name, "authorization") && options.Token != ""
		if !replaced {
			err = errors.Join(err, headers.Set(name, value))
		}
	}
	return headers, err
}

// Conn serves the generated stubs, with this client's addresses, namespace, token and TLS. Call and Stream add its retries.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Close fails the open calls and ends the workers at once.
func (c *Client) Close() error {
	c.close()
	return c.conn.Close()
}

// Shutdown stops all of the client's workers together, as Worker.Stop does, and then closes the client.
func (c *Client) Shutdown(ctx context.Context) (err error) {
	stopped, count := make(chan error), 0
	for worker := range c.workers.Range {
		count++
		go func() { stopped <- worker.(*Worker).Stop(ctx) }()
	}
	for range count {
		err = errors.Join(err, <-stopped)
	}
	return errors.Join(err, c.Close())
}
