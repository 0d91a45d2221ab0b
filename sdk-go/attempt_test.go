package weir

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// started is one task on a worker with one slot. Its handler ends by calling what `end` is sent.
type started struct {
	scripted
	worker *Worker
	ctx    context.Context
	task   *Task
	end    chan func() (any, error)
}

func begin(t *testing.T, leased *pb.LeasedTask) started {
	client, service := script(t)
	began, end := make(chan started), make(chan func() (any, error), 1)
	worker := must(client.StartWorker(WorkerOptions{Concurrency: 1}, Handle("a", func(ctx context.Context, _ State, task *Task) (any, error) {
		began <- started{scripted: service, ctx: ctx, task: task, end: end}
		return (<-end)()
	})))
	leased.Token, leased.Handler, leased.StateJson = "token", "a", "{}"
	service.expect("PollTasks", &pb.PollTasksRequest{}).answer(&pb.PollTasksResponse{Tasks: []*pb.LeasedTask{leased}})
	s := <-began
	s.worker = worker
	return s
}

func (s started) cost(expected int64) *received {
	s.t.Helper()
	var heartbeat pb.HeartbeatRequest
	call := s.expect("Heartbeat", &heartbeat)
	equal(s.t, heartbeat.Costs[0].CostUnits, expected)
	return call
}

// result leaves the report unanswered, and passes over any heartbeats before it.
func (s started) result() (*pb.TaskResult, *received) {
	for {
		var report pb.ReportTasksRequest
		if call := <-s.calls; call.rpc() == "ReportTasks" {
			equal(s.t, call.RecvMsg(&report), nil)
			return report.Results[0], call
		}
	}
}

func TestACostIsSentUntilItIsAcceptedEvenAfterTheResult(t *testing.T) {
	s := begin(t, &pb.LeasedTask{Lease: hold})
	s.task.ReportCost(3)
	s.cost(3).fail(status.Error(codes.Unavailable, "down"))
	s.cost(3).answer(&pb.HeartbeatResponse{StaleTokens: []string{"token"}})
	<-s.ctx.Done()
	equal(t, context.Cause(s.ctx), ErrLeaseLost)

	stopped := make(chan error)
	go func() { stopped <- s.worker.Stop(t.Context()) }()
	<-s.worker.taking.Done()
	s.end <- func() (any, error) { s.task.ReportCost(4); return nil, nil }
	result, report := s.result()
	equal(t, result.GetCostUnits(), 7)
	s.task.ReportCost(1)
	report.answer(&pb.ReportTasksResponse{})
	s.cost(8).fail(status.Error(codes.Unavailable, "down"))
	s.cost(8).answer(&pb.HeartbeatResponse{})
	equal(t, <-stopped, nil)
	s.task.ReportCost(1)
	s.cost(9)
}

func TestAnUnwantedAttemptSendsHeartbeatsUntilItsHandlerEnds(t *testing.T) {
	for _, timeout := range []*durationpb.Duration{nil, durationpb.New(time.Millisecond)} {
		for _, each := range []struct {
			err         error
			interrupted bool
		}{{nil, true}, {errors.New("cut off"), true}, {Release(0), true}, {Permanent(errors.New("declined")), false}} {
			s := begin(t, &pb.LeasedTask{Lease: durationpb.New(150 * time.Millisecond), Timeout: timeout})
			for beats := 0; beats < 2; {
				if s.ctx.Err() != nil {
					beats++
				}
				stale := &pb.HeartbeatResponse{}
				if timeout == nil {
					stale.StaleTokens = []string{"token"}
				}
				s.expect("Heartbeat", &pb.HeartbeatRequest{}).answer(stale)
			}
			s.end <- func() (any, error) { return nil, each.err }
			result, _ := s.result()
			equal(t, result.GetOutputJson() != "", each.err == nil)
			equal(t, result.Interrupted, each.interrupted)
		}
	}
}

func TestWorkThatMayHaveTakenEffectIsMarkedAsInterrupted(t *testing.T) {
	equal(t, returned(make(chan int), &Task{}).Interrupted, true)
	s := begin(t, &pb.LeasedTask{Lease: hold})
	s.end <- func() (any, error) { return nil, errors.New("declined") }
	result, _ := s.result()
	equal(t, result.Interrupted, false)

	s = begin(t, &pb.LeasedTask{Lease: hold})
	noGrace, cancel := context.WithCancel(t.Context())
	cancel()
	go s.worker.Stop(noGrace)
	result, _ = s.result()
	equal(t, result.GetReleaseAfter() != nil && result.Interrupted, true)
}

func TestACompensationKnowsWhatItUndoes(t *testing.T) {
	items := &pb.Undo{Failure: &pb.Failure{}, OutcomeKnown: true, ItemIndexes: []int32{0, 2}, TaskIdPrefix: "t."}
	undo := begin(t, &pb.LeasedTask{Lease: hold, Undo: items}).task.Undo
	equal(t, fmt.Sprint(undo.Cause, undo.OutcomeKnown, undo.TaskIDs), "failedtrue [t.0 t.2]")
	undo = undoOf(&pb.Undo{CancelReason: "why", TaskId: "t"})
	equal(t, undo.Cause == RunCancelled && undo.Reason == "why" && undo.TaskIDs[0] == "t", true)
	equal(t, undoOf(nil), nil)
}
