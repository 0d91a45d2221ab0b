package weir

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, found, expected T) {
	t.Helper()
	if found != expected {
		t.Fatalf("expected %v, and got %v", expected, found)
	}
}

// scripted lets a test see each request and choose its answer, where the real service would give no control.
type scripted struct {
	t     *testing.T
	calls chan *received
}

type received struct{ grpc.ServerStream }

func script(t *testing.T) (*Client, scripted) { return scriptWith(t, Options{}) }

func scriptWith(t *testing.T, options Options) (*Client, scripted) {
	s := scripted{t, make(chan *received)}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		ctx, end := context.WithCancelCause(stream.Context())
		defer end(nil)
		select {
		case s.calls <- &received{ending{stream, end}}:
		case <-ctx.Done():
		}
		<-ctx.Done()
		if cause := context.Cause(ctx); cause != context.Canceled {
			return cause
		}
		return nil
	}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(listener)
	options.Address = listener.Addr().String()
	client := must(NewClient(options))
	t.Cleanup(func() { client.Close(); server.Stop() })
	return client, s
}

type ending struct {
	grpc.ServerStream
	end context.CancelCauseFunc
}

func (s scripted) expect(rpc string, request any) *received {
	s.t.Helper()
	var next *received
	select {
	case next = <-s.calls:
	case <-time.After(20 * time.Second):
		s.t.Fatalf("no call of %s came", rpc)
	}
	equal(s.t, next.rpc(), rpc)
	equal(s.t, next.RecvMsg(request), nil)
	return next
}

func (r *received) rpc() string {
	name, _ := grpc.MethodFromServerStream(r)
	return name[strings.LastIndex(name, "/")+1:]
}

func (r *received) fail(err error) { r.ServerStream.(ending).end(err) }

func (r *received) answer(response any) { r.fail(r.SendMsg(response)) }

func TestDispatchRepeatsItsKeyAndFallsBackFromTheHash(t *testing.T) {
	client, service := script(t)
	flow, runs := NewWorkflow("flow", Do("a")), make(chan *Dispatched, 2)
	go func() {
		for range 2 {
			runs <- must(client.Dispatch(t.Context(), flow, nil, nil))
		}
	}()
	var first, second pb.DispatchRequest
	service.expect("Dispatch", &first).fail(status.Error(codes.Unavailable, "down"))
	service.expect("Dispatch", &second).answer(&pb.DispatchResponse{Created: true, Run: &pb.Run{Id: "1", DefinitionHash: "hash"}})
	equal(t, first.IdempotencyKey != "" && first.IdempotencyKey == second.IdempotencyKey, true)
	equal(t, (<-runs).ID, "1")

	service.expect("Dispatch", &first).fail(status.Error(codes.NotFound, "unknown"))
	service.expect("Dispatch", &second).answer(&pb.DispatchResponse{Run: &pb.Run{Id: "2"}})
	equal(t, first.GetDefinitionHash(), "hash")
	equal(t, second.GetDefinition().GetName(), "flow")
	equal(t, (<-runs).Created, true)
}

func TestABatchLivesUntilNobodyWaits(t *testing.T) {
	client, service := script(t)
	var calls []*batchedCall
	var cancels []context.CancelFunc
	for range 3 {
		ctx, cancel := context.WithCancel(t.Context())
		encoded := must(encode(&pb.BatchCall{Call: &pb.BatchCall_GetRun{GetRun: &pb.GetRunRequest{}}}))
		calls, cancels = append(calls, &batchedCall{ctx, encoded, 1 << 50, make(chan batchReply, 1)}), append(cancels, cancel)
	}
	go client.sendBatch(calls)
	var request pb.BatchRequest
	batch := service.expect("Batch", &request)
	equal(t, len(request.Calls), 3)
	cancels[0]()
	equal(t, batch.SendMsg(&pb.BatchResponse{Answers: []*pb.BatchAnswer{{Index: 1}}}), nil)
	equal(t, (<-calls[1].reply).answer.GetIndex(), 1)
	cancels[2]()
	<-batch.Context().Done()
}

func TestWhatCannotBeSentIsRefusedAtOnce(t *testing.T) {
	client, _ := script(t)
	for _, input := range []any{[]int{1}, make(chan int), State{"a": strings.Repeat("x", maxRequestBytes)}} {
		_, err := client.Dispatch(t.Context(), Ref{Name: "a"}, input, nil)
		equal(t, status.Code(err), codes.InvalidArgument)
		equal(t, returned(input, &Task{LeasedTask: &pb.LeasedTask{}}).GetError().GetPermanent(), true)
	}
}

func TestANilWorkflowIsRefused(t *testing.T) {
	client, _ := script(t)
	for _, target := range []Target{nil, (*Workflow)(nil), (*Ref)(nil)} {
		equal(t, status.Code(client.Execute(t.Context(), target, nil, nil, nil)), codes.InvalidArgument)
	}
	_, err := client.Register(t.Context(), nil)
	equal(t, status.Code(err), codes.InvalidArgument)
}

func TestAURLIsNoAddress(t *testing.T) {
	for _, address := range []string{"http://127.0.0.1:7400", "HTTPS://127.0.0.1"} {
		_, err := NewClient(Options{Address: address})
		equal(t, status.Code(err), codes.InvalidArgument)
	}
}

func TestAnEndedContextTellsWhyTheCallWasRetried(t *testing.T) {
	client, service := script(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- client.Run("id").Result(ctx, nil) }()
	service.expect("GetRun", &pb.GetRunRequest{}).fail(status.Error(codes.Unavailable, "no primary"))
	service.expect("GetRun", &pb.GetRunRequest{})
	cancel()
	err := <-ended
	equal(t, errors.Is(err, context.Canceled), true)
	equal(t, strings.Contains(err.Error(), "no primary"), true)
	equal(t, client.Run("id").Result(ctx, nil), context.Canceled)
}

type weight int

func (w weight) bytes() int { return int(w) }

func TestBatchesFitARequest(t *testing.T) {
	var sizes []int
	for _, batch := range inBatches(append(slices.Repeat([]weight{1}, 1001), maxBatchBytes+1, 1)) {
		sizes = append(sizes, len(batch))
	}
	equal(t, slices.Equal(sizes, []int{1000, 1, 1, 1}), true)
}

func TestConcurrentCallsShareARequest(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	client, service := script(t)
	const callers = 50
	for range callers {
		go client.Run("id").Status(t.Context())
	}
	for range callers {
		if name, _ := grpc.MethodFromServerStream(<-service.calls); name == pb.WorkflowService_Batch_FullMethodName {
			return
		}
	}
	t.Fatal("every call went alone")
}

func TestAnAnswerNamesTheVisitThatWasLastShown(t *testing.T) {
	client, service := script(t)
	ctx, run := t.Context(), client.Run("id")
	at := func(visit string) *pb.Run { return &pb.Run{CurrentStep: "ok", Wait: &pb.Wait{VisitId: visit}} }
	exchange := func(call func(), rpc string, request, response any) {
		done := make(chan struct{})
		go func() { call(); close(done) }()
		service.expect(rpc, request).answer(response)
		<-done
	}
	sent := func(answer Answer) string {
		var request pb.AnswerGateRequest
		exchange(func() { run.AnswerGate(ctx, answer) }, "AnswerGate", &request, &pb.AnswerGateResponse{Run: at("unseen")})
		return request.VisitId
	}
	equal(t, sent(Answer{}), "")
	exchange(func() { run.Status(ctx) }, "GetRun", &pb.GetRunRequest{}, &pb.GetRunResponse{Run: at("one")})
	exchange(func() { run.Retry(ctx) }, "RetryRun", &pb.RetryRunRequest{}, &pb.RetryRunResponse{Run: at("unseen")})
	equal(t, sent(Answer{}), "one")
	equal(t, sent(Answer{Step: "ok"}), "one")
	equal(t, sent(Answer{Step: "other"}), "")
	equal(t, sent(Answer{VisitID: "given"}), "given")
	exchange(func() {
		for range run.Watch(ctx, 0) {
			break
		}
	}, "WatchRun", &pb.WatchRunRequest{}, &pb.WatchRunResponse{Run: at("two")})
	equal(t, sent(Answer{}), "two")
}
