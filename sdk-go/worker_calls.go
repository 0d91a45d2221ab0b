package weir

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// Slots are only filled by this loop, or by a report that frees as many, so they cannot be overbooked.
func (w *Worker) poll() {
	pauses := transport.NewPauses()
	for w.taking.Err() == nil {
		w.mu.Lock()
		free := w.options.Concurrency - w.usedSlots
		w.mu.Unlock()
		if free <= 0 {
			select {
			case <-w.slotFreed:
			case <-w.taking.Done():
			}
			continue
		}
		request := w.pollRequest(min(free, maxBatchSize))
		request.Wait = durationpb.New(w.options.PollWait)
		earliest := time.Now().Add(minHold)
		response, err := callOnce(w.alive, w.client, w.stub.PollTasks, request)
		if w.note("PollTasks", err); err != nil {
			_ = sleep(w.taking, pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		w.mu.Lock()
		w.accept(response.Tasks)
		w.mu.Unlock()
		if len(response.Tasks) == 0 {
			_ = sleep(w.taking, time.Until(earliest))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pollsEnded = true
	w.checkDrained()
}

func (w *Worker) pollRequest(maxTasks int) *pb.PollTasksRequest {
	return &pb.PollTasksRequest{WorkerId: w.options.ID, Queue: w.options.Queue, Handlers: w.offered, MaxTasks: int32(maxTasks)}
}

// report repeats the results until they are accepted, and asks for as many tasks as they free slots.
func (w *Worker) report(batch []*attempt) {
	request, freed := &pb.ReportTasksRequest{}, 0
	w.mu.Lock()
	for _, a := range batch {
		request.Results = append(request.Results, a.result)
		// A handler that ignores its context keeps its slot. A huge result leaves no room in the request.
		if a.holds == 1 && a.resultBytes <= maxBatchBytes {
			freed++
		}
	}
	w.mu.Unlock()
	for pauses := transport.NewPauses(); w.alive.Err() == nil; _ = sleep(w.alive, pauses.NextBackOff()) {
		if request.Next = nil; freed > 0 && w.taking.Err() == nil {
			request.Next = w.pollRequest(freed)
		}
		response, err := callOnce(w.alive, w.client, w.stub.ReportTasks, request)
		if w.note("ReportTasks", err); err != nil && status.Code(err) != codes.InvalidArgument {
			continue
		}
		w.mu.Lock()
		for _, a := range batch {
			delete(w.held, a)
			w.dropHold(a)
		}
		w.accept(response.GetTasks())
		w.checkDrained()
		w.mu.Unlock()
		return
	}
}

// One timer serves all leases. Expects Worker.mu to be held.
func (w *Worker) heartbeatIn(a *attempt, delay time.Duration) {
	a.heartbeatAt = time.Now().Add(delay)
	if w.heartbeat != nil {
		if !a.heartbeatAt.Before(w.heartbeatAt) {
			return
		}
		w.heartbeat.Stop()
	}
	w.heartbeat, w.heartbeatAt = time.AfterFunc(delay, w.sendDueHeartbeats), a.heartbeatAt
}

func (w *Worker) sendDueHeartbeats() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alive.Err() != nil {
		return
	}
	if w.heartbeat != nil {
		w.heartbeat.Stop()
		w.heartbeat = nil
	}
	var due []*attempt
	for a := range w.held {
		delay := time.Until(a.heartbeatAt)
		// Those that are nearly due go along, so that tasks that began at different times share calls.
		if delay <= a.lease()/6 {
			due, delay = append(due, a), a.lease()/3
		}
		w.heartbeatIn(a, delay)
	}
	for batch := range slices.Chunk(due, maxBatchSize) {
		go w.sendHeartbeat(batch)
	}
}

func (w *Worker) sendHeartbeat(batch []*attempt) {
	request, usefulFor := &pb.HeartbeatRequest{}, time.Duration(0)
	for _, a := range batch {
		request.Tokens, usefulFor = append(request.Tokens, a.task.Token), max(usefulFor, a.lease())
	}
	ctx, cancel := context.WithTimeout(w.alive, usefulFor)
	defer cancel()
	response, err := callOnce(ctx, w.client, w.stub.Heartbeat, request)
	w.note("Heartbeat", err)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range batch {
		if err != nil {
			// At the usual pace, a second failure would already cost the lease.
			w.heartbeatIn(a, min(time.Until(a.heartbeatAt), a.lease()/10))
		} else if slices.Contains(response.StaleTokens, a.task.Token) {
			a.abort(ErrLeaseLost)
		}
	}
}

// note logs the first failure of each outage.
func (w *Worker) note(rpc string, err error) {
	if err == nil {
		w.failing.Delete(rpc)
	} else if _, known := w.failing.LoadOrStore(rpc, true); !known && w.alive.Err() == nil {
		w.options.Logger.Warn("weir: a worker's call failed", "call", rpc, "worker", w.options.ID, "error", err)
	}
}
