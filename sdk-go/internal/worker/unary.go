package worker

import (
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
		w.sendingUnary = len(sent) > 0
		w.mu.Unlock()
		if len(sent) == 0 {
			return
		}
		err, pauses := w.callUnary(request), transport.NewPauses()
		for began := time.Now(); err != nil && status.Code(err) != codes.InvalidArgument && time.Since(began) < giveUpAfter && w.alive.Err() == nil; {
			_ = transport.Sleep(w.alive, pauses.NextBackOff())
			err = w.callUnary(request)
		}
		if err != nil && w.alive.Err() == nil {
			w.Logger.Warn("weir: a worker that has stopped could not report on its last tasks", "tasks", len(sent), "error", err)
		}
		// What was given up is forgotten like the rest.
		w.locked(func() { w.acknowledged(sent, time.Now()) })()
	}
}

func (w *Worker) callUnary(request *pb.WorkRequest) (err error) {
	ctx, cancel := context.WithTimeout(w.alive, w.AttemptTimeout)
	defer cancel()
	// Every one of these handlers has been told to stop, so stale tokens are no news.
	if len(request.Heartbeats)+len(request.Costs) > 0 {
		_, err = w.Unary.Heartbeat(ctx, &pb.HeartbeatRequest{Tokens: request.Heartbeats, Costs: request.Costs})
	}
	if err == nil && len(request.Results) > 0 {
		_, err = w.Unary.ReportTasks(ctx, &pb.ReportTasksRequest{Results: request.Results})
	}
	return err
}
