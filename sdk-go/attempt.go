package weir

import (
	"context"
	"log/slog"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/steps"
	"weir/sdk-go/internal/worker"
)

// host joins an attempt's steps to its worker and its client. It copies from the task, which the handler may change.
type host struct {
	worker.Link
	client                *Client
	logger                *slog.Logger
	token, runID, handler string
}

func (c *Client) attempt(ctx context.Context, handler Handler, leased *pb.LeasedTask, link worker.Link, logger *slog.Logger) {
	task := &Task{LeasedTask: leased, Undo: undoOf(leased.Undo), host: &host{link, c, logger, leased.Token, leased.RunId, handler.Name}}
	task.attempt, ctx = steps.Begin(ctx, leased, task.host)
	handler.perform(ctx, task, task.attempt.Finish)
}

func (h *host) ListSteps(ctx context.Context, afterKey string) (*pb.ListStepsResponse, error) {
	return Call(ctx, h.client, pb.NewWorkerServiceClient(h.client.conn).ListSteps, &pb.ListStepsRequest{Token: h.token, AfterKey: afterKey})
}

func (h *host) Lingering() {
	h.logger.Error("weir: a suspended handler has not ended, and keeps its memory: whatever waits for one of its goroutines must also heed its context",
		"handler", h.handler, "run", h.runID)
}
