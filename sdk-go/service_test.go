package weir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	pb "weir/sdk-go/gen/weir/v1"
)

// The calls that the conformance protocol lacks. conformance/drivers/go runs this against a new service.
func TestAgainstTheService(t *testing.T) {
	address := os.Getenv("WEIR_TEST_ADDRESS")
	if address == "" {
		t.Skip("WEIR_TEST_ADDRESS is not set")
	}
	ctx, client := t.Context(), must(NewClient(Options{Address: address}))
	defer client.Close()
	worker := must(client.StartWorker(WorkerOptions{}, Handle("measure", func(_ context.Context, _ State, task *Task) (State, error) {
		var word string
		err := task.Item(&word)
		task.ReportCost(int64(len(word)))
		return nil, err
	})))
	flow := NewWorkflow("sizes",
		Step(&pb.WaitForSignal{Name: "go"}),
		Step(&pb.ForEach{ItemsKey: "words", Task: &pb.Task{Handler: "measure"}}),
		Step(&pb.Gate{Kind: pb.GateKind_GATE_KIND_INPUT}, &pb.Step{Name: "review"}),
	)
	equal(t, must(client.Definition(ctx, must(client.Register(ctx, flow)))).Steps[1].Name, "measure")

	first := &Signal{Name: "go", Data: State{"words": []string{"dam", "sluice"}}}
	options := &DispatchOptions{IdempotencyKey: "key", Budget: &pb.Budget{MaxCostUnits: new(int64(0))}, Signal: first}
	_, didFail := errors.AsType[*RunFailedError](client.Execute(ctx, Ref{Name: "sizes"}, nil, nil, options))
	equal(t, didFail, true)
	run := client.RunByKey("key")
	must(run.SetBudget(ctx, &pb.Budget{MaxCostUnits: new(int64(20))}))
	must(run.Retry(ctx))
	equal(t, must(run.Pause(ctx)).Status, pb.RunStatus_RUN_STATUS_PAUSED)
	must(run.Resume(ctx))
	for update, err := range run.Watch(ctx, 0) {
		if must(update, err).GetRun().GetWait().GetType() == pb.WaitType_WAIT_TYPE_GATE {
			must(run.AnswerGate(ctx, Answer{Answer: pb.GateAnswer_GATE_ANSWER_INPUT, Data: State{"by": "editor"}, ID: "one"}))
		}
	}
	var state struct{ Review State }
	equal(t, run.Result(ctx, &state), nil)
	equal(t, state.Review["by"], "editor")
	equal(t, must(run.Status(ctx)).Budget.Usage.CostUnits, 9)

	var exported struct{ Events []any }
	equal(t, Decode(must(run.Export(ctx)), &exported), nil)
	var events int64
	for event, err := range run.History(ctx) {
		events++
		equal(t, must(event, err).Sequence, events)
	}
	equal(t, int64(len(exported.Events)), events)

	other := must(client.Dispatch(ctx, flow, nil, &DispatchOptions{IdempotencyKey: "other"}))
	equal(t, must(other.CancelTree(ctx, "enough")).CancelReason, "enough")
	var keys []string
	for each, err := range client.ListRuns(ctx, &pb.ListRunsRequest{PageSize: 1}) {
		keys = append(keys, must(each, err).IdempotencyKey)
	}
	equal(t, fmt.Sprint(keys), "[other key]")
	equal(t, worker.Stop(ctx), nil)
}
