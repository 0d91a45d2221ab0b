package worker

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// How long a worker that has stopped goes on repeating one call.
const giveUpAfter = 2 * time.Minute

// A handler can outlast the stop of its worker, and so its streams. What it still has to say goes by the unary calls.

func (w *Worker) startUnary() {
	if !w.sendingUnary && w.alive.Err() == nil {
		w.sendingUnary = true
		go w.sendUnary()
	}
}

// sendUnary is the goroutine that makes one call at a time, for as long as there is news.
func (w *Worker) sendUnary() {
	for {
		request := &pb.WorkRequest{}
		w.mu.Lock()
		sent := w.unary.next(request)
		more := len(sent)+len(request.StepCalls) > 0
		w.sendingUnary = more
		w.mu.Unlock()
		if !more {
			return
		}
		for _, call := range request.StepCalls {
			go w.callStep(call)
		}
		if err := w.persist(func(ctx context.Context) error { return w.callUnary(ctx, request) }); err != nil && w.alive.Err() == nil {
			w.Logger.Warn("weir: a worker that has stopped could not report on its last tasks", "tasks", len(sent), "error", err)
		}
		// What was given up is forgotten like the rest.
		w.locked(func() { w.acknowledged(sent, time.Now()) })()
	}
}

// callStep is the goroutine of one call, which the service may hold.
func (w *Worker) callStep(call *pb.StepCall) {
	// The task has been handed back, so a call that is given up counts as one without a lease.
	reply := &pb.StepReply{State: pb.StepState_STEP_STATE_STALE}
	_ = w.persist(func(ctx context.Context) error {
		response, err := w.Unary.CallStep(ctx, &pb.CallStepRequest{Call: call})
		reply = cmp.Or(response.GetReply(), reply)
		return err
	})
	reply.Id = call.Id
	w.locked(func() { w.replied(reply, time.Now()) })()
}

// persist repeats a call until it has succeeded, or there is no hope that it will.
func (w *Worker) persist(call func(context.Context) error) error {
	for began, pauses := time.Now(), transport.NewPauses(); ; {
		ctx, cancel := context.WithTimeout(w.alive, w.AttemptTimeout)
		err := call(ctx)
		if cancel(); err == nil || status.Code(err) == codes.InvalidArgument || time.Since(began) >= giveUpAfter || w.alive.Err() != nil {
			return err
		}
		_ = transport.Sleep(w.alive, pauses.NextBackOff())
	}
}

func (w *Worker) callUnary(ctx context.Context, request *pb.WorkRequest) (err error) {
	// Every one of these handlers has been told to stop, so stale tokens are no news.
	if len(request.Heartbeats)+len(request.Costs) > 0 {
		_, err = w.Unary.Heartbeat(ctx, &pb.HeartbeatRequest{Tokens: request.Heartbeats, Costs: request.Costs})
	}
	if err == nil && len(request.Results) > 0 {
		_, err = w.Unary.ReportTasks(ctx, &pb.ReportTasksRequest{Results: request.Results})
	}
	return err
}
