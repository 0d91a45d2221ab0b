package weir

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/worker"
)

// stage is a worker with one slot and one task, on a simulated clock. Its service lets steps begin, stores their ends
// and never ends a wait. A goroutine that is left blocked at the end fails the test.
type stage struct {
	*worker.Worker
	ctx       context.Context
	responses chan *pb.WorkResponse

	mu     sync.Mutex
	calls  []*pb.StepCall
	costs  []int64
	result *pb.TaskResult
	// seen is what the handler has noted, and the worker has logged.
	seen []string
	// answer may replace a reply, or withhold it with nil.
	answer func(*pb.StepCall, *pb.StepReply) *pb.StepReply
}

func staged(t *testing.T, work func(context.Context, *stage, *Task) error, check func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{ctx: t.Context(), responses: make(chan *pb.WorkResponse, 10_000)}
		handler := Handle("a", func(ctx context.Context, _ State, task *Task) (State, error) { return nil, work(ctx, s, task) })
		logger := slog.New(slog.NewTextHandler(s, nil))
		s.responses <- &pb.WorkResponse{Tasks: []*pb.LeasedTask{{Token: "t", StateJson: "{}", Lease: durationpb.New(time.Minute)}}}
		started := make(chan struct{})
		s.Worker = worker.Start(s.ctx, worker.Config{
			Concurrency: 1, Addresses: []string{"a"}, AttemptTimeout: time.Minute, Logger: logger,
			Open: func(context.Context, string) (worker.Stream, error) { return s, nil },
			Perform: func(ctx context.Context, leased *pb.LeasedTask, link worker.Link) {
				<-started
				(&Client{}).attempt(ctx, handler, leased, link, logger)
			},
		})
		close(started)
		s.pass(3 * time.Second)
		check(t, s)
	})
}

func (s *stage) guarded(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

func (s *stage) pass(duration time.Duration) {
	s.guarded(func() {})
	time.Sleep(duration)
	synctest.Wait()
}

func (s *stage) note(what ...any) {
	s.guarded(func() { s.seen = append(s.seen, fmt.Sprint(what...)) })
}

func (s *stage) notes() string { return strings.Join(s.seen, "; ") }

func (s *stage) Write(line []byte) (int, error) {
	s.note(string(line))
	return len(line), nil
}

// ends lists the steps that have ended, each as its key, its outcome, its cost and the attempt's.
func (s *stage) ends() string {
	var ends []string
	for _, call := range s.calls {
		if end := call.GetEnd(); end != nil {
			ends = append(ends, fmt.Sprintf("%s=%s%s$%d/%d", call.Key, end.GetOutputJson(), end.GetError().GetMessage(), end.CostUnits, end.AttemptCostUnits))
		}
	}
	return strings.Join(ends, " ")
}

func (s *stage) Send(request *pb.WorkRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &pb.WorkResponse{AckedIds: []int64{request.Id}}
	if len(request.Results) > 0 {
		s.result = request.Results[0]
	}
	for _, cost := range request.Costs {
		s.costs = append(s.costs, cost.CostUnits)
	}
	for _, call := range request.StepCalls {
		reply := &pb.StepReply{Id: call.Id, State: pb.StepState_STEP_STATE_DONE}
		if call.GetStart() != nil {
			reply.State = pb.StepState_STEP_STATE_STARTED
		} else if call.GetWait() != nil {
			reply.State = pb.StepState_STEP_STATE_WAITING
		}
		if s.calls = append(s.calls, call); s.answer != nil {
			reply = s.answer(call, reply)
		}
		if reply != nil && !call.Hold {
			response.StepReplies = append(response.StepReplies, reply)
		}
	}
	s.responses <- response
	return nil
}

func (s *stage) Recv() (*pb.WorkResponse, error) {
	select {
	case response := <-s.responses:
		if response != nil {
			return response, nil
		}
	case <-s.ctx.Done():
	}
	return nil, io.EOF
}

func (s *stage) CloseSend() error {
	s.responses <- nil
	return nil
}

func giving[T any](result T, after time.Duration) func(context.Context) (T, error) {
	return func(context.Context) (T, error) {
		time.Sleep(after)
		return result, nil
	}
}

func failing(err error) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { return 0, err }
}

func errorOf[T any](_ T, err error) error { return err }
