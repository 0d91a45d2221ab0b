package weir

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
	"weir/sdk-go/internal/worker"
)

// The contract's bounds on a worker's hello.
const (
	maxNameBytes = 256
	maxHandlers  = 1000
)

// The causes with which a handler's context ends, besides context.DeadlineExceeded for the step's timeout.
var (
	ErrLeaseLost = worker.ErrLeaseLost
	ErrStopping  = worker.ErrStopping
)

// WorkerOptions are all optional.
type WorkerOptions struct {
	// Workflows have their handlers on this queue served, with those of compensations and inline children.
	Workflows []*Workflow
	// Queue defaults to the one that Workflows use, else "default".
	Queue string
	// Concurrency is the most handlers that run at once. Defaults to 256.
	Concurrency int
	// ID names the worker in the history of runs. Defaults to the host, the process and a random part.
	ID string
	// PollWait has no effect.
	//
	// Deprecated: A worker does not poll.
	PollWait time.Duration
	// Logger hears of each outage once, and of handlers that do not return. Defaults to slog.Default().
	Logger *slog.Logger
}

// Worker leases tasks, runs each in a goroutine, keeps their leases and reports their results. It outlives any outage.
type Worker struct {
	client *Client
	inner  *worker.Worker
}

// StartWorker serves these handlers, and those of the options' Workflows, in the background until Stop.
func (c *Client) StartWorker(options WorkerOptions, handlers ...Handler) (*Worker, error) {
	if options.Concurrency < 0 {
		return nil, invalid("Concurrency must not be negative")
	}
	queue, used, err := handlersOn(options.Queue, options.Workflows)
	if err != nil {
		return nil, err
	}
	named, err := byName(append(used, handlers...), queue)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	id := cmp.Or(options.ID, fmt.Sprintf("%.64s:%d:%.6s", host, os.Getpid(), rand.Text()))
	if !isName(id) || !isName(queue) {
		return nil, invalid("a worker's ID and Queue must each be at most %d bytes of UTF-8", maxNameBytes)
	}
	if c.open.Err() != nil {
		return nil, c.typed(c.open.Err())
	}
	logger := cmp.Or(options.Logger, slog.Default())
	config := worker.Config{
		ID: id, Queue: queue, Concurrency: min(cmp.Or(options.Concurrency, 256), math.MaxInt32),
		Addresses: c.addresses, Open: c.openWork, Unary: pb.NewWorkerServiceClient(c.conn),
		AttemptTimeout: c.options.AttemptTimeout, Logger: logger,
		Perform: func(ctx context.Context, leased *pb.LeasedTask, link worker.Link) {
			c.attempt(ctx, named[leased.Handler], leased, link, logger)
		},
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		config.Handlers = append(config.Handlers, &pb.Handler{Name: name, CostUnits: named[name].CostUnits})
	}
	w := &Worker{c, worker.Start(c.open, config)}
	c.workers.Store(w, nil)
	return w, nil
}

// Stop takes no more tasks, and lets running handlers finish, or reach their next step, until ctx ends. It then
// cancels the rest and hands their tasks back, which uses up no attempt.
// It fails only if some results or costs could not be reported.
func (w *Worker) Stop(ctx context.Context) error {
	defer w.client.workers.Delete(w)
	return w.inner.Stop(ctx)
}

// openWork gives each stream a connection of its own. The one before may have died in silence, and a new one
// lets a balancer or a name choose among today's replicas.
func (c *Client) openWork(ctx context.Context, address string) (worker.Stream, error) {
	conn, err := c.dialer.Dial(address, transport.AnyReplica)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	stream, err := pb.NewWorkerServiceClient(conn).Work(ctx)
	return stream, c.typed(err)
}

// handlersOn also settles the worker's queue, if none was given.
func handlersOn(given string, workflows []*Workflow) (queue string, handlers []Handler, err error) {
	byQueue := map[string][]Handler{}
	for _, workflow := range workflows {
		if workflow == nil {
			return "", nil, invalid("one of the worker's Workflows is nil")
		}
		for _, use := range workflow.uses {
			queue, byQueue[use.Queue] = use.Queue, append(byQueue[use.Queue], use.Handler)
		}
	}
	if given == "" && len(byQueue) > 1 {
		return "", nil, invalid("these workflows use the queues %s: start a worker for each, with Queue set", strings.Join(slices.Sorted(maps.Keys(byQueue)), ", "))
	}
	queue = cmp.Or(given, queue, defaultQueue)
	return queue, byQueue[queue], nil
}

func byName(handlers []Handler, queue string) (map[string]Handler, error) {
	named := map[string]Handler{}
	for _, handler := range handlers {
		switch earlier, taken := named[handler.Name]; {
		case handler.body == nil || !isName(handler.Name):
			return nil, invalid("the handler %q must come from Handle, with a name of 1 to %d bytes", handler.Name, maxNameBytes)
		case handler.CostUnits < 0 || handler.CostUnits > worker.MaxCostUnits:
			return nil, invalid("the handler %q must cost between 0 and %d", handler.Name, int64(worker.MaxCostUnits))
		case taken && earlier != handler:
			return nil, invalid("two different handlers are named %q", handler.Name)
		}
		named[handler.Name] = handler
	}
	if len(named) == 0 || len(named) > maxHandlers {
		return nil, invalid("a worker serves 1 to %d handlers, and has %d for the queue %q", maxHandlers, len(named), queue)
	}
	return named, nil
}

func isName(text string) bool {
	return text != "" && len(text) <= maxNameBytes && utf8.ValidString(text)
}
