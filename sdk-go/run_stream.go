package weir

import (
	"context"
	"iter"

	pb "weir/sdk-go/gen/weir/v1"
)

// Stream yields what the run's handlers write, each item once and in order, until the run has ended. An item has a
// ChunkJson for Decode, or says that the chunks of its Part are Retracted. It begins after the item with this
// Position, or at the start if that is empty, and resumes a broken call. An error comes last.
func (r *Run) Stream(ctx context.Context, afterPosition string) iter.Seq2[*pb.StreamItem, error] {
	return func(yield func(*pb.StreamItem, error) bool) {
		request := about(r, &pb.ReadStreamRequest{AfterPosition: afterPosition})
		isLast := func(page *pb.ReadStreamResponse) bool { return page.EndStatus != pb.RunStatus_RUN_STATUS_UNSPECIFIED }
		err := resuming(ctx, r.client, r.client.workflows.ReadStream, request, isLast, func(page *pb.ReadStreamResponse) bool {
			if count := len(page.Items); count > 0 {
				request.AfterPosition = page.Items[count-1].Position
			}
			return yieldPage(yield, page.Items, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}
