package flow

import (
	"cmp"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// WaitForApproval is a gate of this name that takes an approval, and stores a Verdict.
// A gate's ResultKey defaults to its name.
func WaitForApproval(name string, options ...GateOption) Part {
	return gather(options).gate(pb.GateKind_GATE_KIND_APPROVAL, name)
}

// WaitForDecision is a gate of this name that takes an approval or a rejection, and stores a Verdict.
func WaitForDecision(name string, options ...DecisionOption) Part {
	return gather(options).gate(pb.GateKind_GATE_KIND_DECISION, name)
}

// WaitForInput is a gate of this name that takes data, and stores it.
func WaitForInput(name string, options ...GateOption) Part {
	return gather(options).gate(pb.GateKind_GATE_KIND_INPUT, name)
}

// Verdict is what an approval or a decision stores.
type Verdict[Data any] = weir.Verdict[Data]

// Prompt is for whoever answers.
func Prompt(text string) OnGates {
	return option(func(d *draft) { d.prompt = text })
}

// OnReject names the step to go to after a rejection. Without it, the run fails.
func OnReject(step string) DecisionOption {
	return option(func(d *draft) { d.onReject = step })
}

func (d *draft) gate(kind pb.GateKind, name string) Part {
	if d.name = name; name == "" {
		d.fail("a gate needs a name")
	}
	gate := &pb.Gate{Kind: kind, Prompt: d.prompt, ResultKey: d.resultKey, OnReject: d.onReject}
	return d.wait(&pb.Step{Kind: &pb.Step_Gate{Gate: gate}}, func(s *state, _ string) { s.add(cmp.Or(d.resultKey, name), anObject) })
}
