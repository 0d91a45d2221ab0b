package weir

import (
	"context"
	"io"
	"iter"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "weir/sdk-go/gen/weir/v1"
)

// Watch yields each event after this sequence once and in order, and each new status, until the run has
// ended. It resumes a broken stream. An update's Run is nil if only its events are new. An error comes last.
func (r *Run) Watch(ctx context.Context, afterSequence int64) iter.Seq2[*pb.WatchRunResponse, error] {
	return func(yield func(*pb.WatchRunResponse, error) bool) {
		eventSequence, statusSequence := afterSequence, int64(-1)
		var o outage
		for {
			request := about(r, &pb.WatchRunRequest{AfterSequence: eventSequence})
			err := receive(ctx, r.client, r.client.workflows.WatchRun, request, func(update *pb.WatchRunResponse) bool {
				o = outage{}
				if count := len(update.Events); count > 0 {
					eventSequence = update.Events[count-1].Sequence
				}
				ended := Ended(update.Run)
				// Every new stream opens with the status, changed or not.
				if update.Run != nil && (update.Run.Sequence > statusSequence || ended) {
					statusSequence = update.Run.Sequence
				} else if update.Run = nil; len(update.Events) == 0 {
					return true
				}
				r.show(update.Run)
				return yield(update, nil) && !ended
			})
			if err == nil {
				return
			}
			if err == io.EOF {
				err = &Error{codes.Unavailable, "the stream closed before the run had ended"}
			}
			if err = r.client.endure(ctx, &o, err); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// History yields the events so far, oldest first.
func (r *Run) History(ctx context.Context) iter.Seq2[*pb.RunEvent, error] {
	return func(yield func(*pb.RunEvent, error) bool) {
		request := about(r, &pb.ListEventsRequest{})
		for {
			page, err := call(ctx, r.client, r.client.workflows.ListEvents, request)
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
			page, err := call(ctx, c, c.workflows.ListRuns, request)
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
		err := receive(ctx, r.client, r.client.workflows.ExportRun, about(r, &pb.ExportRunRequest{}), func(piece *pb.ExportRunResponse) bool {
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

// receive reads one stream. It returns nil if `take` wanted no more, and io.EOF at the stream's end.
func receive[Req, Res any](ctx context.Context, c *Client, open method[Req, grpc.ServerStreamingClient[Res]], request Req, take func(*Res) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(c.options.WatchSilence, cancel)
	defer silence.Stop()
	stream, err := open(ctx, request)
	for err == nil {
		var message *Res
		if message, err = stream.Recv(); err == nil {
			// A slow reader is not a silent service.
			silence.Stop()
			if !take(message) {
				return nil
			}
			silence.Reset(c.options.WatchSilence)
		}
	}
	if err == io.EOF {
		return err
	}
	return c.typed(err)
}
