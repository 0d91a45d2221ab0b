package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// scene is a worker on a simulated clock, between a scripted service and handlers that end when the test says.
// Each of its actions returns once the worker has done all that it can.
type scene struct {
	*testing.T
	*Worker
	pb.WorkerServiceClient
	closeClient func()

	guard    sync.Mutex
	fakes    []*fake
	handlers map[string]*handler
	log      strings.Builder
	unaries  []string
	refusing bool
}

type handler struct {
	ctx  context.Context
	task *pb.LeasedTask
	Link
	results chan *pb.TaskResult
}

// fake is the service's end of one stream.
type fake struct {
	*scene
	ctx       context.Context
	address   string
	responses chan *pb.WorkResponse
	requests  []*pb.WorkRequest
	shown     int
	// Unless it is `manual`, it acknowledges each request at once.
	manual, closed bool
	slots          int32
}

func play(t *testing.T, concurrency int, addresses string, script func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		s := &scene{T: t, handlers: map[string]*handler{}, closeClient: cancel}
		s.Worker = Start(ctx, Config{
			Concurrency: concurrency, Addresses: strings.Split(addresses, ","), Open: s.open, Unary: s, Perform: s.perform,
			AttemptTimeout: 15 * time.Second, Logger: slog.New(slog.NewTextHandler(s, nil)),
		})
		synctest.Wait()
		defer func() {
			cancel()
			for _, each := range s.handlers {
				close(each.results)
			}
		}()
		script(s)
	})
}

func (s *scene) guarded(work func()) {
	s.guard.Lock()
	defer s.guard.Unlock()
	work()
}

func (s *scene) Write(line []byte) (int, error) {
	s.guarded(func() { s.log.Write(line) })
	return len(line), nil
}

func (s *scene) perform(ctx context.Context, task *pb.LeasedTask, link Link) {
	h := &handler{ctx, task, link, make(chan *pb.TaskResult)}
	s.guarded(func() { s.handlers[task.Token] = h })
	if result := <-h.results; result != nil {
		link.Done(result)
	}
}

func (s *scene) open(ctx context.Context, address string) (_ Stream, err error) {
	f := &fake{scene: s, ctx: ctx, address: address, responses: make(chan *pb.WorkResponse, 10_000)}
	s.guarded(func() {
		if s.fakes = append(s.fakes, f); s.refusing {
			err = errors.New("refused")
		}
	})
	return f, err
}

func (s *scene) Heartbeat(_ context.Context, request *pb.HeartbeatRequest, _ ...grpc.CallOption) (*pb.HeartbeatResponse, error) {
	return nil, s.called(&pb.WorkRequest{Heartbeats: request.Tokens, Costs: request.Costs})
}

func (s *scene) ReportTasks(_ context.Context, request *pb.ReportTasksRequest, _ ...grpc.CallOption) (*pb.ReportTasksResponse, error) {
	return nil, s.called(&pb.WorkRequest{Results: request.Results})
}

func (s *scene) called(request *pb.WorkRequest) (err error) {
	s.guarded(func() {
		if s.refusing {
			err = errors.New("refused")
		} else {
			s.unaries = append(s.unaries, describe(request)...)
		}
	})
	return err
}

func (f *fake) Send(request *pb.WorkRequest) error {
	f.guarded(func() {
		if f.requests = append(f.requests, request); request.Slots != nil {
			f.slots = *request.Slots
		}
		if !f.manual {
			f.responses <- &pb.WorkResponse{AckedIds: []int64{request.Id}}
		}
	})
	return nil
}

func (f *fake) Recv() (*pb.WorkResponse, error) {
	select {
	case response := <-f.responses:
		if response == nil {
			return nil, io.EOF
		}
		return response, nil
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
}

func (f *fake) CloseSend() error {
	f.guarded(func() { f.closed = true })
	f.responses <- nil
	return nil
}

// say with nil ends the stream.
func (f *fake) say(response *pb.WorkResponse) {
	f.responses <- response
	synctest.Wait()
}

func (f *fake) lease(tasks ...*pb.LeasedTask) { f.say(&pb.WorkResponse{Tasks: tasks}) }

func (f *fake) holdAcks() { f.guarded(func() { f.manual = true }) }

func (f *fake) ackAll() {
	response := &pb.WorkResponse{}
	for _, request := range f.requests {
		response.AckedIds = append(response.AckedIds, request.Id)
	}
	f.say(response)
}

// heard checks what has come about tasks since it was last asked, in any order.
func (f *fake) heard(expected string) {
	f.Helper()
	var said []string
	for ; f.shown < len(f.requests); f.shown++ {
		said = append(said, describe(f.requests[f.shown])...)
	}
	f.is(strings.Join(slices.Sorted(slices.Values(said)), " "), expected)
}

func describe(request *pb.WorkRequest) (said []string) {
	for _, token := range request.Heartbeats {
		said = append(said, "beat:"+token)
	}
	for _, token := range request.Starting {
		said = append(said, "start:"+token)
	}
	for _, call := range request.StepCalls {
		said = append(said, "call:"+call.Key)
	}
	for _, each := range request.Costs {
		said = append(said, fmt.Sprintf("cost:%s=%d", each.Token, each.CostUnits))
	}
	for _, result := range request.Results {
		text := "result:"
		if result.StillRunning {
			text = "abandon:"
		} else if result.GetReleaseAfter() != nil {
			text = "release:"
		}
		if text += result.Token; result.CostUnits != nil {
			text += fmt.Sprint("=", *result.CostUnits)
		}
		said = append(said, text)
	}
	return said
}

func (s *scene) last() *fake { return s.fakes[len(s.fakes)-1] }

func (s *scene) pass(duration time.Duration) {
	// This orders what the test has read before what the worker's timers will write.
	s.guarded(func() {})
	time.Sleep(duration)
	synctest.Wait()
}

func (s *scene) end(tokens ...string) {
	for _, token := range tokens {
		s.handlers[token].results <- &pb.TaskResult{Outcome: &pb.TaskResult_OutputJson{OutputJson: "{}"}}
	}
	synctest.Wait()
}

func (s *scene) begun(expected string) {
	s.Helper()
	var tokens []string
	for token := range s.handlers {
		tokens = append(tokens, token)
	}
	s.is(strings.Join(slices.Sorted(slices.Values(tokens)), " "), expected)
}

func (s *scene) stop(grace time.Duration) <-chan error {
	stopped := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		stopped <- s.Stop(ctx)
	}()
	synctest.Wait()
	return stopped
}

func (s *scene) is(found, expected any) {
	s.Helper()
	if fmt.Sprint(found) != fmt.Sprint(expected) {
		s.Fatalf("expected %q, and got %q", fmt.Sprint(expected), fmt.Sprint(found))
	}
}

func task(token string) *pb.LeasedTask {
	return &pb.LeasedTask{Token: token, RunId: "run-" + token, Handler: "do-" + token, Lease: durationpb.New(30 * time.Second)}
}

func tasks(prefix string, count int) (made []*pb.LeasedTask) {
	for index := range count {
		made = append(made, task(fmt.Sprint(prefix, index)))
	}
	return made
}

func confirmed(leased *pb.LeasedTask) *pb.LeasedTask {
	leased.ConfirmStart = true
	return leased
}

func suspect(token string, maxSuspects int32, alone bool) *pb.LeasedTask {
	leased := confirmed(task(token))
	leased.Suspicion = &pb.Suspicion{MaxSuspects: maxSuspects, Alone: alone}
	return leased
}
