package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

// How long the last reports may take once the grace period and the last poll are over.
const lastReports = 5 * time.Second

// The causes with which a handler's context ends, besides context.DeadlineExceeded for the step's timeout.
var (
	ErrLeaseLost = errors.New("weir: the task's lease was lost")
	ErrStopping  = errors.New("weir: the worker is stopping")
)

// WorkerOptions are all optional.
type WorkerOptions struct {
	// Queue defaults to "default".
	Queue string
	// Concurrency is the most tasks held at once. Defaults to 256.
	Concurrency int
	// ID names the worker in the history of runs. Defaults to the host's name and the process id.
	ID string
	// PollWait is how long a poll is held, and so how long an idle worker takes to stop. Defaults to 2 s.
	PollWait time.Duration
	// Logger hears of each outage once. Defaults to slog.Default().
	Logger *slog.Logger
}

// Worker leases tasks, runs each in a goroutine, keeps their leases and reports their results. It outlives any outage.
type Worker struct {
	options  WorkerOptions
	client   *Client
	stub     pb.WorkerServiceClient
	handlers map[string]Handler
	offered  []*pb.Handler
	reports  gatherer[*attempt]
	failing  sync.Map

	alive       context.Context
	end         context.CancelCauseFunc
	taking      context.Context
	stopTaking  context.CancelFunc
	drained     context.Context
	markDrained context.CancelFunc
	slotFreed   chan struct{}

	mu sync.Mutex
	// The attempts yet to be reported. Heartbeats go on after a revocation or a timeout, while the handler runs.
	held map[*attempt]struct{}
	// The attempts whose total cost neither the service nor a result has.
	unsentCosts  map[*attempt]struct{}
	sendingCosts bool
	// Slots with a running handler or a pending report.
	usedSlots   int
	pollsEnded  bool
	heartbeat   *time.Timer
	heartbeatAt time.Time
}

// StartWorker serves these handlers in the background until Stop.
func (c *Client) StartWorker(options WorkerOptions, handlers ...Handler) (*Worker, error) {
	if options.Concurrency < 0 || options.PollWait < 0 {
		return nil, invalid("Concurrency and PollWait must not be negative")
	}
	if len(handlers) == 0 {
		return nil, invalid("a worker needs a handler")
	}
	host, _ := os.Hostname()
	options.ID = cmp.Or(options.ID, fmt.Sprintf("%s:%d", host, os.Getpid()))
	options.Concurrency = cmp.Or(options.Concurrency, 256)
	options.PollWait = cmp.Or(options.PollWait, 2*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	w := &Worker{
		options:     options,
		client:      c,
		stub:        pb.NewWorkerServiceClient(c.conn),
		handlers:    map[string]Handler{},
		held:        map[*attempt]struct{}{},
		unsentCosts: map[*attempt]struct{}{},
		slotFreed:   make(chan struct{}, 1),
	}
	for _, handler := range handlers {
		if _, taken := w.handlers[handler.Name]; taken || handler.Name == "" || handler.body == nil {
			return nil, invalid("the handler %q must come from Handle, with a name of its own", handler.Name)
		}
		w.handlers[handler.Name] = handler
		w.offered = append(w.offered, &pb.Handler{Name: handler.Name, CostUnits: handler.CostUnits})
	}
	w.alive, w.end = context.WithCancelCause(c.open)
	w.taking, w.stopTaking = context.WithCancel(w.alive)
	w.drained, w.markDrained = context.WithCancel(w.alive)
	w.reports.send = w.report
	c.workers.Store(w, nil)
	go w.poll()
	return w, nil
}

// Stop takes no more tasks, and lets running handlers finish until ctx ends. It then cancels the rest and hands
// their tasks back, which uses up no attempt. It fails only if some results or costs could not be reported.
func (w *Worker) Stop(ctx context.Context) error {
	// The open poll is left to end by itself: a cancellation could cross an answer, and lose its tasks.
	w.stopTaking()
	select {
	case <-w.drained.Done():
	case <-ctx.Done():
		w.mu.Lock()
		for a := range w.held {
			w.abandon(a)
		}
		w.mu.Unlock()
		_ = sleep(w.drained, w.options.PollWait+lastReports)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(ErrStopping)
	if len(w.held) > 0 {
		return fmt.Errorf("weir: stopped with %d tasks unreported; they will run again when their leases expire", len(w.held))
	}
	if unsent := len(w.unsentCosts); unsent > 0 {
		return fmt.Errorf("weir: stopped with the costs of %d tasks unreported", unsent)
	}
	return nil
}
