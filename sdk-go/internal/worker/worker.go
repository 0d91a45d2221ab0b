// Package worker is a worker's side of the Work stream. docs/worker-stream.md has the rules that it follows.
//
// One mutex guards everything. Goroutines and timers take it where they enter, and all other functions expect it
// to be held. No handler, logger or network call runs under it.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

// The causes with which a handler's context ends, besides context.DeadlineExceeded.
var (
	ErrLeaseLost = errors.New("weir: the task is no longer wanted: its run was cancelled or went on without it, or its lease was lost")
	ErrStopping  = errors.New("weir: the worker is stopping")
)

// Stream is the worker's end of one call of Work.
type Stream interface {
	Send(*pb.WorkRequest) error
	Recv() (*pb.WorkResponse, error)
	CloseSend() error
}

// Config is all that a worker knows of the rest of the SDK.
type Config struct {
	ID, Queue   string
	Handlers    []*pb.Handler
	Concurrency int
	// Perform runs a task's handler, and returns once the link's Done has been called.
	Perform   func(ctx context.Context, task *pb.LeasedTask, link Link)
	Addresses []string
	// Open starts a stream that ends with the context.
	Open           func(ctx context.Context, address string) (Stream, error)
	Unary          pb.WorkerServiceClient
	AttemptTimeout time.Duration
	Logger         *slog.Logger
}

// Worker leases tasks, runs each in a goroutine, keeps their leases and reports their results.
type Worker struct {
	Config
	// alive ends when the client is closed, and serving when that happens or a stop is over.
	alive, serving context.Context
	endServing     context.CancelFunc
	// calls counts the goroutines that keep or read a stream.
	calls sync.WaitGroup

	mu sync.Mutex
	// attempts has each by its token, from its arrival until the service has all that there is to say about it.
	attempts map[string]*attempt
	// streams are those that are open, and have not said `closing`.
	streams []*stream
	// unplaced has the attempts that wait for a stream, and unary those that outlast the streams.
	unplaced, unary *outbox
	sendingUnary    bool
	// stepCalls has those that await a reply, by their ids.
	stepCalls  map[int64]*stepCall
	lastCallID int64

	admission
	window
	clock
	load

	stopping bool
	// changed is closed whenever a stop may be able to go on.
	changed chan struct{}
}

// Start serves until Stop, or at once ends all when the context does.
func Start(ctx context.Context, config Config) *Worker {
	w := &Worker{Config: config, alive: ctx, attempts: map[string]*attempt{}, stepCalls: map[int64]*stepCall{}}
	w.Logger = config.Logger.With("worker", config.ID)
	w.serving, w.endServing = context.WithCancel(ctx)
	w.unplaced, w.unary = w.newOutbox(func() {}), w.newOutbox(w.startUnary)
	w.suspects = map[*attempt]struct{}{}
	w.size, w.loadSentAt = min(firstWindow, config.Concurrency), time.Now()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.tickIn(idleTick)
	w.keepStreams()
	// A stop has told every handler to stop already, so only the end of the client leaves something to do.
	context.AfterFunc(w.serving, w.locked(w.abortAll))
	return w
}

// locked makes a function fit to be called by a timer.
func (w *Worker) locked(work func()) func() {
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		work()
	}
}
