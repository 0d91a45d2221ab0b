package main

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

var built = map[string]*weir.Workflow{
	"greeting": weir.NewWorkflow("greeting", weir.Step(&pb.WaitForSignal{Name: "hello"}, named("greeted"))),
	"held":     weir.NewWorkflow("held", weir.Do("hold")),
	"names": weir.NewWorkflow("names",
		weir.Do("once"), weir.Do("twice"), weir.Do("twice"), weir.Do("taken"),
		weir.Step(&pb.Task{Handler: "other"}, named("taken")),
		weir.Do("_private"), weir.Do("42"), weir.Do("٤٢"),
		weir.Step(&pb.ForEach{ItemsKey: "items", Task: &pb.Task{Handler: "each"}}),
		weir.Step(&pb.Parallel{Tasks: []*pb.Task{{Handler: "alone"}}}),
		weir.Step(&pb.WaitForSignal{Name: "go"}),
		weir.Step(&pb.Delay{Duration: ms(0)}),
	),
	"everything": everything(),
}

func named(name string) *pb.Step { return &pb.Step{Name: name} }

func ms(count time.Duration) *durationpb.Duration { return durationpb.New(count * time.Millisecond) }

func everything() *weir.Workflow {
	child := &pb.Workflow{Name: "child", Steps: []*pb.Step{weir.Do("research")}}
	match, err := structpb.NewStruct(fields{"ok": true, "amount": 12.5, "tags": []any{"é", nil, 3}})
	if err != nil {
		panic(err)
	}
	return weir.Define(&pb.Workflow{
		Name: "everything ✓", Version: "v1", Queue: "main", Priority: -3, Timeout: ms(3_600_000), CompensateOnFailure: true,
		Budget: &pb.Budget{
			MaxTransitions: new(int32(100)), MaxForEachItems: new(int32(0)), MaxStateBytes: new(int32(65536)),
			MaxCostUnits: new(int64(1<<53 - 1)), MaxStartedWorkflows: new(int32(10)),
			MaxTreeCostUnits: new(int64(5000)), MaxTreeRuns: new(int32(50)),
		},
		Retry: &pb.RetryPolicy{MaxAttempts: new(int32(5)), InitialBackoff: ms(250), MaxBackoff: ms(30_000)},
		Steps: []*pb.Step{
			weir.Step(&pb.Task{
				Handler: "plan", CostUnits: new(int64(0)), Queue: "planning", Retry: &pb.RetryPolicy{MaxAttempts: new(int32(1))},
				Timeout: ms(1500), Lease: ms(10_000), NextSteps: []string{"measure", "_end"}, LimitGroup: "model", LimitGroupKey: "customer",
			}, &pb.Step{Compensation: &pb.Task{Handler: "unplan", Queue: "cleanup"}}),
			weir.Step(&pb.ForEach{
				ItemsKey: "words", Task: &pb.Task{Handler: "measure", CostUnits: new(int64(2))}, ResultKey: "sizes",
				Mode: pb.WaitMode_WAIT_MODE_QUORUM, Quorum: 2, MaxConcurrency: 4, DiscardOutputs: true,
			}, &pb.Step{When: "state.size > 0"}),
			weir.Step(&pb.ForEach{ItemsKey: "words", Task: &pb.Task{Handler: "check"}, MaxFailures: 1}),
			weir.Step(&pb.StartWorkflows{
				ItemsKey: "topics", Target: &pb.StartWorkflows_Definition{Definition: child}, ResultKey: "ids", PayloadKey: "topic",
				GroupKey: "researchers", InheritState: true, ChildKey: &pb.ChildKey{Prefix: "topic:", Field: "id"},
			}),
			weir.Step(&pb.StartWorkflows{ItemsKey: "topics", Target: &pb.StartWorkflows_Workflow{Workflow: &pb.WorkflowRef{Name: "greeting"}}}),
			weir.Step(&pb.WaitForWorkflow{Source: &pb.WaitForWorkflow_StateKey{StateKey: "other"}, ResultKey: "theirs"},
				&pb.Step{Timeout: ms(60_000), OnTimeout: "_end"}),
			weir.Step(&pb.WaitForWorkflow{Source: &pb.WaitForWorkflow_RunId{RunId: "nightly"}, ByKey: true}),
			weir.Step(&pb.WaitForWorkflows{GroupKey: "researchers", Mode: pb.WaitMode_WAIT_MODE_ANY, ResultKey: "findings", CancelRemaining: true}),
			weir.Step(&pb.WaitForWorkflows{RunIds: []string{"a", "b"}, ByKey: true}),
			weir.Step(&pb.WaitForWorkflows{StateKey: "ids", Mode: pb.WaitMode_WAIT_MODE_ALL}),
			weir.Step(&pb.WaitForSignal{Name: "paid", ResultKey: "payment", Filter: &pb.SignalFilter{Match: match, CorrelationKey: "order", OnlyNew: true}}),
			weir.Step(&pb.WaitForSignals{Names: []string{"x", "y", "z"}, Mode: pb.WaitMode_WAIT_MODE_QUORUM, Quorum: 2, ResultKey: "votes"}),
			weir.Step(&pb.Delay{Duration: ms(100)}, named("rest")),
			weir.Step(&pb.Parallel{Tasks: []*pb.Task{{Handler: "left"}, {Handler: "right", CostUnits: new(int64(3))}}}),
			weir.Step(&pb.Repeat{FromStep: "rest", Condition: &pb.Repeat_Until{Until: "state.done"}, MaxIterations: 3}),
			weir.Do("poll"),
			weir.Step(&pb.Repeat{FromStep: "poll", Condition: &pb.Repeat_While{While: "state.busy"}, MaxIterations: 9}),
			weir.Step(&pb.Branch{
				Cases:       []*pb.BranchCase{{When: "state.size > 9", NextStep: "review"}, {When: "state.size < 0", NextStep: "_end"}},
				DefaultStep: "sub",
			}),
			weir.Step(&pb.RunWorkflow{Target: &pb.RunWorkflow_Definition{Definition: child}, InputKey: "request", ResultKey: "answer"}, named("sub")),
			weir.Step(&pb.Gate{Kind: pb.GateKind_GATE_KIND_DECISION, Prompt: "Publish?", ResultKey: "verdict", OnReject: "_end"}, named("review")),
			weir.Step(&pb.Gate{Kind: pb.GateKind_GATE_KIND_APPROVAL}, named("confirm")),
			weir.Step(&pb.Gate{Kind: pb.GateKind_GATE_KIND_INPUT}, named("details")),
		},
	})
}
