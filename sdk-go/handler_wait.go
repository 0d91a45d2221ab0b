package weir

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/steps"
)

// A wait shares a request with other calls.
const maxWaitBytes = 4 << 20

// WaitOption is for the waits inside a handler. One that a wait does not take is an error.
type WaitOption struct {
	name  string
	apply func(*waitPlan)
}

type waitPlan struct {
	name    string
	timeout *durationpb.Duration
	runs    pb.RunsWait
}

// Timeout has a wait fail after this long, with a *StepError whose Failure has the reason TIMED_OUT. Not for Sleep.
func Timeout(limit time.Duration) WaitOption {
	return WaitOption{"Timeout", func(p *waitPlan) { p.timeout = durationpb.New(limit) }}
}

// Named tells a Sleep, RunWorkflow or WaitForWorkflows from others of its kind, as a step's name does.
func Named(name string) WaitOption {
	return WaitOption{"Named", func(p *waitPlan) { p.name = name }}
}

// ByKey says that the ids of WaitForWorkflows are idempotency keys, of runs that need not exist yet.
func ByKey() WaitOption {
	return WaitOption{"ByKey", func(p *waitPlan) { p.runs.ByKey = true }}
}

// Quorum ends WaitForWorkflows once this many of the runs have completed.
func Quorum(count int) WaitOption {
	return WaitOption{"Quorum", func(p *waitPlan) { p.runs.Mode, p.runs.Quorum = pb.WaitMode_WAIT_MODE_QUORUM, *clamp(count) }}
}

// Verdict is the answer to an approval or a decision.
type Verdict[Data any] struct {
	Approved bool `json:"approved"`
	Data     Data `json:"data"`
}

// Sleep waits durably. Like every wait, it does not return if the handler is suspended: see ErrSuspended.
func Sleep(ctx context.Context, duration time.Duration, options ...WaitOption) error {
	plan, err := planWait("Sleep", options, "Named")
	if err == nil {
		sleep := &pb.StepWait_Sleep{Sleep: &pb.Delay{Duration: durationpb.New(max(duration, 0))}}
		_, err = await[any](ctx, "sleep", plan.name, "", &pb.StepWait{Kind: sleep})
	}
	return err
}

// WaitForSignal returns the signal's data.
func WaitForSignal[Data any](ctx context.Context, name string, options ...WaitOption) (Data, error) {
	plan, err := planWait("WaitForSignal", options, "Timeout")
	if err != nil {
		return *new(Data), err
	}
	return await[Data](ctx, "signal", name, "", &pb.StepWait{Kind: &pb.StepWait_Signal{Signal: name}, Timeout: plan.timeout})
}

// Ask waits at a gate that can be approved or rejected. An answer counts only for this very prompt.
func Ask[Data any](ctx context.Context, name, prompt string, options ...WaitOption) (Verdict[Data], error) {
	return ask[Verdict[Data]](ctx, &pb.Ask{Kind: pb.GateKind_GATE_KIND_DECISION, Name: name, Prompt: prompt}, options)
}

// AskApproval is Ask for a gate that can only be approved.
func AskApproval[Data any](ctx context.Context, name, prompt string, options ...WaitOption) (Verdict[Data], error) {
	return ask[Verdict[Data]](ctx, &pb.Ask{Kind: pb.GateKind_GATE_KIND_APPROVAL, Name: name, Prompt: prompt}, options)
}

// AskInput is Ask for a gate that takes data.
func AskInput[Data any](ctx context.Context, name, prompt string, options ...WaitOption) (Data, error) {
	return ask[Data](ctx, &pb.Ask{Kind: pb.GateKind_GATE_KIND_INPUT, Name: name, Prompt: prompt}, options)
}

func ask[T any](ctx context.Context, gate *pb.Ask, options []WaitOption) (T, error) {
	plan, err := planWait("a gate", options, "Timeout")
	if err != nil {
		return *new(T), err
	}
	// A replay that asks something else must not get the answer to this.
	asked := ":" + steps.Digest(fmt.Sprintf("%d:%s", gate.Kind, gate.Prompt))
	return await[T](ctx, "ask", gate.Name, asked, &pb.StepWait{Kind: &pb.StepWait_Ask{Ask: gate}, Timeout: plan.timeout})
}

// RunWorkflow runs a workflow as a child, and returns its last state. The input is a JSON object, or nil.
func RunWorkflow[Out any](ctx context.Context, target Target, input any, options ...WaitOption) (Out, error) {
	plan, err := planWait("RunWorkflow", options, "Named", "Timeout")
	if err != nil {
		return *new(Out), err
	}
	if target == nil || target == (*Workflow)(nil) {
		return *new(Out), invalid("RunWorkflow needs a workflow or a Ref")
	}
	child, aimed := &pb.ChildRun{}, &pb.DispatchRequest{}
	if child.InputJson, err = objectJSON("the input", input); err != nil {
		return *new(Out), err
	}
	if target.aim(aimed); aimed.GetWorkflow() != nil {
		child.Target = &pb.ChildRun_Workflow{Workflow: aimed.GetWorkflow()}
	} else {
		child.Target = &pb.ChildRun_Definition{Definition: aimed.GetDefinition()}
	}
	name := cmp.Or(plan.name, child.GetWorkflow().GetName(), child.GetDefinition().GetName())
	return await[Out](ctx, "run", name, "", &pb.StepWait{Kind: &pb.StepWait_RunWorkflow{RunWorkflow: child}, Timeout: plan.timeout})
}

// WaitForWorkflows returns the last states of the runs that had completed, by their ids. It waits for all by default.
func WaitForWorkflows[Out any](ctx context.Context, runIDs []string, options ...WaitOption) (map[string]Out, error) {
	plan, err := planWait("WaitForWorkflows", options, "Named", "Timeout", "ByKey", "Quorum")
	if err != nil {
		return nil, err
	}
	plan.runs.RunIds = slices.Clone(runIDs)
	return await[map[string]Out](ctx, "runs", plan.name, "", &pb.StepWait{Kind: &pb.StepWait_Workflows{Workflows: &plan.runs}, Timeout: plan.timeout})
}

func planWait(what string, options []WaitOption, allowed ...string) (*waitPlan, error) {
	plan := &waitPlan{}
	for _, option := range options {
		if !slices.Contains(allowed, option.name) {
			return nil, invalid("%s does not take the option %s", what, option.name)
		}
		option.apply(plan)
	}
	return plan, nil
}

func await[T any](ctx context.Context, kind, name, suffix string, wait *pb.StepWait) (result T, err error) {
	if name != "" && !isName(name) {
		return result, invalid("a wait's name must be at most %d bytes of UTF-8", maxNameBytes)
	}
	// Encoded alone first, since one that cannot be sent would end the stream of the whole worker.
	if encoded, err := encode(wait); err != nil {
		return result, err
	} else if len(encoded) > maxWaitBytes {
		return result, invalid("the wait takes %d bytes, and may take %d at most", len(encoded), maxWaitBytes)
	}
	c, err := beginCall(ctx, kind+":"+steps.Escape(name)+suffix, true)
	if err != nil {
		return result, err
	}
	defer c.returning()
	stored, err := c.scope.Wait(ctx, c.key, wait)
	if err != nil {
		return result, typedMistake(err)
	}
	return outcomeAs[T](c.scope, stored, []string{c.key})
}
