package flow

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

// Delay parks the run for a while.
func Delay(duration time.Duration, options ...PlainOption) Part {
	return gather(options).step(&pb.Step{Kind: &pb.Step_Delay{Delay: &pb.Delay{Duration: durationpb.New(duration)}}}, noEffect)
}

// Branch goes to the step of the first of its Case options whose condition holds.
func Branch(options ...BranchOption) Part {
	d := gather(options)
	if len(d.cases) == 0 {
		d.fail("Branch needs a Case")
	}
	return d.step(&pb.Step{Kind: &pb.Step_Branch{Branch: &pb.Branch{Cases: d.cases, DefaultStep: d.defaultStep}}}, noEffect)
}

// Case goes to this step if a CEL condition over `state` holds.
func Case(condition, step string) BranchOption {
	return option(func(d *draft) { d.cases = append(d.cases, &pb.BranchCase{When: condition, NextStep: step}) })
}

// Default names the step to go to if no case holds. Without it, that is the next.
func Default(step string) BranchOption {
	return option(func(d *draft) { d.defaultStep = step })
}

// RepeatWhile closes a loop that begins at fromStep, and checks a CEL condition after each pass.
// maxIterations counts the first pass. A loop that needs more fails the run.
func RepeatWhile(fromStep, condition string, maxIterations int, options ...PlainOption) Part {
	return gather(options).repeat(&pb.Repeat{FromStep: fromStep, Condition: &pb.Repeat_While{While: condition}}, maxIterations)
}

// RepeatUntil is RepeatWhile with the condition that ends the loop.
func RepeatUntil(fromStep, condition string, maxIterations int, options ...PlainOption) Part {
	return gather(options).repeat(&pb.Repeat{FromStep: fromStep, Condition: &pb.Repeat_Until{Until: condition}}, maxIterations)
}

func (d *draft) repeat(repeat *pb.Repeat, maxIterations int) Part {
	repeat.MaxIterations = d.count("maxIterations", maxIterations, 1)
	return d.step(&pb.Step{Kind: &pb.Step_Repeat{Repeat: repeat}}, noEffect)
}
