package weir

import (
	"cmp"
	"context"
	"io"
	"iter"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

// Watch yields each event after this sequence once and in order, and each new status, until the run has
// ended. It resumes a broken stream. An update's Run is nil if only its events are new. An error comes last.
func (r *Run) Watch(ctx context.Context, afterSequence int64) iter.Seq2[*pb.WatchRunResponse, error] {
	return func(yield func(*pb.WatchRunResponse, error) bool) {
		request, statusSequence := about(r, &pb.WatchRunRequest{AfterSequence: afterSequence}), int64(-1)
		isLast := func(update *pb.WatchRunResponse) bool { return Ended(update.Run) }
		err := resuming(ctx, r.client, r.client.workflows.WatchRun, request, isLast, func(update *pb.WatchRunResponse) bool {
			if count := len(update.Events); count > 0 {
				request.AfterSequence = update.Events[count-1].Sequence
			}
			// Every new stream opens with the status, changed or not.
			if update.Run != nil && (update.Run.Sequence > statusSequence || isLast(update)) {
				statusSequence = update.Run.Sequence
			} else if update.Run = nil; len(update.Events) == 0 {
				return true
			}
			r.show(update.Run)
			return yield(update, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// Events yields the events of Watch one by one.
func (r *Run) Events(ctx context.Context, afterSequence int64) iter.Seq2[*pb.RunEvent, error] {
	return func(yield func(*pb.RunEvent, error) bool) {
		for update, err := range r.Watch(ctx, afterSequence) {
			if err != nil {
				yield(nil, err)
			}
			for _, event := range update.GetEvents() {
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// WatchRuns yields the runs that are dispatched or change status, each at least once and without state, until the
// loop is left. The first update and heartbeats have no runs. A nil filter matches all. An error comes last.
func (c *Client) WatchRuns(ctx context.Context, filter *pb.WatchRunsRequest) iter.Seq2[*pb.WatchRunsResponse, error] {
	return func(yield func(*pb.WatchRunsResponse, error) bool) {
		request := &pb.WatchRunsRequest{}
		proto.Merge(request, filter)
		err := resuming(ctx, c, pb.NewMonitorServiceClient(c.conn).WatchRuns, request, nil, func(update *pb.WatchRunsResponse) bool {
			request.Cursor = cmp.Or(update.Cursor, request.Cursor)
			return yield(update, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// resuming is receive over as many streams as it takes. `take` moves the request on to where the next would resume.
func resuming[Req proto.Message, Res any](
	ctx context.Context, c *Client, open method[Req, grpc.ServerStreamingClient[Res]], request Req, isLast, take func(*Res) bool,
) error {
	var o outage
	for {
		err := receive(ctx, c, open, proto.CloneOf(request), isLast, func(message *Res) bool {
			o = outage{}
			return take(message)
		})
		if err == nil {
			return nil
		}
		if err == io.EOF {
			err = &Error{codes.Unavailable, "the stream closed early"}
		}
		if err = c.endure(ctx, &o, err); err != nil {
			return err
		}
	}
}

// History yields the events so far, oldest first.
func (r *Run) History(ctx context.Context) iter.Seq2[*pb.RunEvent, error] {
	return r.HistoryAfter(ctx, 0)
}

// HistoryAfter is History without the events up to this sequence.
func (r *Run) HistoryAfter(ctx context.Context, afterSequence int64) iter.Seq2[*pb.RunEvent, error] {
	return func(yield func(*pb.RunEvent, error) bool) {
		request := about(r, &pb.ListEventsRequest{AfterSequence: afterSequence})
		for {
			page, err := Call(ctx, r.client, r.client.workflows.ListEvents, request)
			if count := len(page.GetEvents()); count > 0 {
				request.AfterSequence = page.Events[count-1].Sequence
			}
			if !yieldPage(yield, page.GetEvents(), err) || !page.More {
				return
			}
		}
	}
}

// ListRuns yields the runs that match the filter, newest first and without state. A nil filter matches all.
func (c *Client) ListRuns(ctx context.Context, filter *pb.ListRunsRequest) iter.Seq2[*pb.Run, error] {
	return func(yield func(*pb.Run, error) bool) {
		request := &pb.ListRunsRequest{}
		proto.Merge(request, filter)
		for {
			page, err := Call(ctx, c, c.workflows.ListRuns, request)
			if !yieldPage(yield, page.GetRuns(), err) || page.NextPageToken == "" {
				return
			}
			request.PageToken = page.NextPageToken
		}
	}
}

// Export returns one JSON document with the run's definition, status, state and events.
func (r *Run) Export(ctx context.Context) (string, error) {
	return retrying(ctx, r.client, func() (string, error) {
		var document strings.Builder
		err := receive(ctx, r.client, r.client.workflows.ExportRun, about(r, &pb.ExportRunRequest{}), nil, func(piece *pb.ExportRunResponse) bool {
			document.WriteString(piece.JsonPiece)
			return true
		})
		if err != io.EOF {
			return "", err
		}
		return document.String(), nil
	})
}

func yieldPage[T any](yield func(*T, error) bool, items []*T, err error) bool {
	if err != nil {
		yield(nil, err)
		return false
	}
	for _, item := range items {
		if !yield(item, nil) {
			return false
		}
	}
	return true
}
