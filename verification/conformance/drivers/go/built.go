package main

import (
	"time"

	weir "weir/sdk-go"
	"weir/sdk-go/flow"
)

// Most of these handlers are never run, so no worker has them.
var remote = weir.Remote

var built = map[string]*weir.Workflow{
	"greeting": flow.Must(flow.New[weir.State]("greeting", flow.WaitForSignal("hello", flow.Name("greeted")))),
	"held":     flow.Must(flow.New[weir.State]("held", flow.Do(hold))),
	"names": flow.Must(flow.New[weir.State]("names",
		flow.Do(remote("once")),
		flow.Do(remote("twice")),
		flow.Do(remote("twice")),
		flow.Do(remote("taken")),
		flow.Do(remote("other"), flow.Name("taken")),
		flow.Do(remote("_private")),
		flow.Do(remote("42")),
		flow.Do(remote("٤٢")),
		flow.ForEach("items", remote("each")),
		flow.Parallel(flow.Task(remote("alone"))),
		flow.WaitForSignal("go"),
		flow.Delay(0),
	)),
	"everything": everything,
}

var child = flow.Must(flow.New[weir.State]("child", flow.Do(remote("research"))))

var everything = flow.Must(flow.New[weir.State]("everything ✓",
	flow.Version("v1"), flow.Queue("main"), flow.Priority(-3), flow.Timeout(time.Hour), flow.CompensateOnFailure(),
	flow.Budget(
		weir.MaxTransitions(100), weir.MaxForEachItems(0), weir.MaxStateBytes(65536), weir.MaxCostUnits(1<<53-1),
		weir.MaxStartedWorkflows(10), weir.MaxTreeCostUnits(5000), weir.MaxTreeRuns(50),
	),
	flow.MaxAttempts(5), flow.InitialBackoff(250*time.Millisecond), flow.MaxBackoff(30*time.Second),

	flow.Do(remote("plan"),
		flow.CostUnits(0), flow.Queue("planning"), flow.MaxAttempts(1), flow.Timeout(1500*time.Millisecond), flow.Lease(10*time.Second),
		flow.NextSteps("measure", flow.End), flow.LimitGroup("model"), flow.LimitGroupKey("customer"),
		flow.Compensation(remote("unplan"), flow.Queue("cleanup")),
	),
	flow.ForEach("words", remote("measure"),
		flow.When("state.size > 0"), flow.CostUnits(2), flow.ResultKey("sizes"), flow.Quorum(2), flow.MaxConcurrency(4), flow.DiscardOutputs(),
	),
	flow.ForEach("words", remote("check"), flow.MaxFailures(1)),
	flow.StartWorkflows("topics", child,
		flow.ResultKey("ids"), flow.PayloadKey("topic"), flow.Group("researchers"), flow.InheritState(), flow.ChildKey("topic:", "id"),
	),
	flow.StartWorkflows("topics", weir.Ref{Name: "greeting"}),
	flow.WaitForWorkflow(flow.StateKey("other"), flow.ResultKey("theirs"), flow.Timeout(time.Minute), flow.OnTimeout(flow.End)),
	flow.WaitForWorkflow(flow.RunIDs("nightly"), flow.ByKey()),
	flow.WaitForWorkflows(flow.StartedIn("researchers"), flow.Any(), flow.ResultKey("findings"), flow.CancelRemaining()),
	flow.WaitForWorkflows(flow.RunIDs("a", "b"), flow.ByKey()),
	flow.WaitForWorkflows(flow.StateKey("ids"), flow.All()),
	flow.WaitForSignal("paid",
		flow.ResultKey("payment"), flow.CorrelationKey("order"), flow.OnlyNew(),
		flow.Match(weir.State{"ok": true, "amount": 12.5, "tags": []any{"é", nil, 3}}),
	),
	flow.WaitForSignals([]string{"x", "y", "z"}, flow.Quorum(2), flow.ResultKey("votes")),
	flow.Delay(100*time.Millisecond, flow.Name("rest")),
	flow.Parallel(flow.Task(remote("left")), flow.Task(remote("right"), flow.CostUnits(3))),
	flow.RepeatUntil("rest", "state.done", 3),
	flow.Do(remote("poll")),
	flow.RepeatWhile("poll", "state.busy", 9),
	flow.Branch(flow.Case("state.size > 9", "review"), flow.Case("state.size < 0", flow.End), flow.Default("sub")),
	flow.RunWorkflow(child, flow.Name("sub"), flow.InputKey("request"), flow.ResultKey("answer")),
	flow.WaitForDecision("review", flow.Prompt("Publish?"), flow.ResultKey("verdict"), flow.OnReject(flow.End)),
	flow.WaitForApproval("confirm"),
	flow.WaitForInput("details"),
))
