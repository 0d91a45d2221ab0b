package weir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// verification/conformance/drivers/go runs the tests of this file against a new service.
func serviceClient(t *testing.T) *Client {
	address := os.Getenv("WEIR_TEST_ADDRESS")
	if address == "" {
		t.Skip("WEIR_TEST_ADDRESS is not set")
	}
	client := must(NewClient(Options{Address: address, Namespace: strings.ToLower(rand.Text())}))
	t.Cleanup(func() { client.Close() })
	return client
}

// The calls that the conformance protocol lacks, on a definition made of generated messages.
func TestAgainstTheServiceEveryCallWorks(t *testing.T) {
	ctx, client := t.Context(), serviceClient(t)
	worker := must(client.StartWorker(WorkerOptions{PollWait: time.Second}, Handle("measure", func(_ context.Context, _ State, task *Task) (State, error) {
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
	var lastTwo []int64
	for event, err := range run.Events(ctx, events-2) {
		lastTwo = append(lastTwo, must(event, err).Sequence)
	}
	equal(t, fmt.Sprint(lastTwo), fmt.Sprint([]int64{events - 1, events}))

	other := must(client.Dispatch(ctx, flow, nil, &DispatchOptions{IdempotencyKey: "other"}))
	equal(t, must(other.CancelTree(ctx, "enough")).CancelReason, "enough")
	var keys []string
	for each, err := range client.ListRuns(ctx, &pb.ListRunsRequest{PageSize: 1}) {
		keys = append(keys, must(each, err).IdempotencyKey)
	}
	equal(t, fmt.Sprint(keys), "[other key]")
	equal(t, worker.Stop(ctx), nil)
}

func TestAgainstTheServiceHandlersThatUseUpTheProcessorKeepTheirLeases(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, client := t.Context(), serviceClient(t)
	flow := NewWorkflow("busy", Step(&pb.Task{Handler: "spin", Lease: durationpb.New(2 * time.Second)}))
	var runs []*Dispatched
	for range 150 {
		runs = append(runs, must(client.Dispatch(ctx, flow, nil, nil)))
	}
	must(client.StartWorker(WorkerOptions{}, Handle("spin", func(_ context.Context, _ State, task *Task) (State, error) {
		if task.Attempt > 1 {
			return nil, Permanent(errors.New("a lease was lost"))
		}
		// Each spell counts as a millisecond, however long another goroutine has had the processor meanwhile.
		for range 60 {
			for began := time.Now(); time.Since(began) < time.Millisecond; {
			}
		}
		return nil, nil
	})))
	for _, run := range runs {
		equal(t, run.Result(ctx, nil), nil)
	}
}

func TestAgainstTheServiceVersionsRetriesAndWatchesWork(t *testing.T) {
	ctx, client := t.Context(), serviceClient(t)
	version := func(label string) *Workflow {
		return Define(&pb.Workflow{Name: "versions", Version: label, Steps: []*pb.Step{Do("a")}})
	}
	first := must(client.Register(ctx, version("1")))
	must(client.RegisterVersion(ctx, version("2"), false))
	var run *Dispatched
	for update, err := range client.WatchRuns(ctx, &pb.WatchRunsRequest{Statuses: []pb.RunStatus{pb.RunStatus_RUN_STATUS_FAILED}}) {
		if len(must(update, err).Runs) > 0 {
			equal(t, update.Runs[0].DefinitionHash, first)
			break
		}
		if run == nil {
			must(client.StartWorker(WorkerOptions{}, endingWith(func() error { return Permanent(errors.New("no")) })))
			run = must(client.Dispatch(ctx, Ref{Name: "versions"}, nil, nil))
		}
	}
	must(run.RetryWithID(ctx, "once"))
	contains(t, fmt.Sprint(run.Result(ctx, nil)), "failed")
	last := must(run.RetryWithID(ctx, "once"))
	equal(t, last.Status, pb.RunStatus_RUN_STATUS_FAILED)
	var sequences []int64
	for event, err := range run.HistoryAfter(ctx, last.Sequence-1) {
		sequences = append(sequences, must(event, err).Sequence)
	}
	equal(t, fmt.Sprint(sequences), fmt.Sprint([]int64{last.Sequence}))
	equal(t, client.Shutdown(ctx), nil)
}

func TestAgainstTheServiceAHandlerRunsADefinitionAndItsGateIsAnsweredByName(t *testing.T) {
	ctx, client := t.Context(), serviceClient(t)
	child := NewWorkflow("child", Do("answer"))
	must(client.StartWorker(WorkerOptions{},
		Handle("parent", func(ctx context.Context, _ State, _ *Task) (State, error) {
			if _, err := Ask[State](ctx, "sure", "first"); err != nil {
				return nil, err
			}
			if _, err := Ask[State](ctx, "sure", "second"); err != nil {
				return nil, err
			}
			return RunWorkflow[State](ctx, child, nil)
		}),
		Handle("answer", func(context.Context, State, *Task) (State, error) { return State{"from": "child"}, nil }),
	))
	run := must(client.Dispatch(ctx, NewWorkflow("parent", Do("parent")), nil, nil))
	// A second answer to a gate of one name counts only with the visit that the handle has seen.
	for update, err := range run.Watch(ctx, 0) {
		if must(update, err).GetRun().GetWait().GetName() == "sure" {
			must(run.AnswerGate(ctx, Answer{Answer: pb.GateAnswer_GATE_ANSWER_APPROVE, Step: "sure"}))
		}
	}
	var state State
	equal(t, run.Result(ctx, &state), nil)
	equal(t, state["from"], "child")
}
