package weir

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/transport"
)

// Most handlers report a cost and then return. This wait lets their results carry it, and saves a call.
const waitForResult = 10 * time.Millisecond

// costReported has the attempt's total sent, whatever has become of the attempt.
func (w *Worker) costReported(a *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsentCosts[a] = struct{}{}; !w.sendingCosts {
		w.sendingCosts = true
		go w.sendCosts()
	}
}

// sendCosts makes one call at a time, so that all that is reported during a call shares the next.
func (w *Worker) sendCosts() {
	pauses := transport.NewPauses()
	for pause := waitForResult; ; {
		time.Sleep(pause)
		batch, request := w.nextCosts()
		if len(batch) == 0 {
			return
		}
		// It outlives the worker, as a handler may.
		response, err := callOnce(w.client.open, w.client, w.stub.Heartbeat, request)
		if w.note("Heartbeat", err); err == nil || status.Code(err) == codes.InvalidArgument {
			pause = waitForResult
			pauses.Reset()
		} else if w.alive.Err() == nil {
			pause = pauses.NextBackOff()
			continue
		} else {
			w.options.Logger.Warn("weir: a stopped worker could not report costs", "tasks", len(batch), "worker", w.options.ID, "error", err)
		}
		w.mu.Lock()
		for index, a := range batch {
			w.costSent(a, request.Costs[index].CostUnits)
			if slices.Contains(response.GetStaleTokens(), a.task.Token) {
				a.abort(ErrLeaseLost)
			}
		}
		w.checkDrained()
		w.mu.Unlock()
	}
}

// nextCosts ends the sending if there are none.
func (w *Worker) nextCosts() (batch []*attempt, request *pb.HeartbeatRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	request = &pb.HeartbeatRequest{}
	for a := range w.unsentCosts {
		batch = append(batch, a)
		request.Costs = append(request.Costs, &pb.TaskCost{Token: a.task.Token, CostUnits: *a.task.totalCost()})
		// A cost may break the budget, and then its handler should hear so at once.
		if !a.settled {
			request.Tokens = append(request.Tokens, a.task.Token)
		}
		if len(batch) == maxBatchSize {
			break
		}
	}
	w.sendingCosts = len(batch) > 0
	return batch, request
}

// costSent notes that this total needs no further call. Expects Worker.mu to be held.
func (w *Worker) costSent(a *attempt, costUnits int64) {
	if costUnits == *a.task.totalCost() {
		delete(w.unsentCosts, a)
	}
}
