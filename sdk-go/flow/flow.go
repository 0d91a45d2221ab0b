// Package flow defines workflows over typed handlers.
//
//	var sizes = flow.Must(flow.New[Input]("sizes",
//		flow.Budget(weir.MaxCostUnits(40)),
//		flow.Do(split),
//		flow.ForEach("words", measure, flow.MaxConcurrency(10)),
//	))
//
// An option compiles only on the steps that take it. No defaults are filled in, so a definition has the same hash
// as in any other SDK.
package flow

import (
	"cmp"
	"fmt"
	"reflect"

	"google.golang.org/grpc/codes"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/codec"
)

// New makes a workflow of steps, in order, and of options for the whole. Input is the type that its runs are
// dispatched with, or weir.State for any. It fails if a handler needs a key that neither that nor a step provides.
func New[Input any](name string, parts ...Part) (*weir.Workflow, error) {
	workflow, err := build(name, reflect.TypeFor[Input](), gather(parts))
	if err != nil {
		return nil, &weir.Error{Code: codes.InvalidArgument, Message: fmt.Sprintf("workflow %q: %v", name, err)}
	}
	return workflow, nil
}

// Must panics on an error, for a workflow in a package's variable.
func Must(workflow *weir.Workflow, err error) *weir.Workflow {
	if err != nil {
		panic(err)
	}
	return workflow
}

func build(name string, input reflect.Type, d *draft) (*weir.Workflow, error) {
	if name == "" || len(d.steps) == 0 {
		d.fail("it needs a name and a step")
	}
	if err := codec.CheckObject(input, codec.Written); err != nil {
		d.fail("its input cannot have this type: %v", err)
	}
	if d.err != nil {
		return nil, d.err
	}
	definition := &pb.Workflow{
		Name: name, Version: d.version, Budget: d.budget, Queue: d.queue, Priority: d.priority,
		Retry: d.retry, Timeout: d.timeout, CompensateOnFailure: d.compensateOnFailure,
	}
	var uses []weir.HandlerUse
	for index, step := range d.steps {
		if step.err != nil {
			return nil, fmt.Errorf("step %d: %w", index, step.err)
		}
		definition.Steps = append(definition.Steps, step.message)
		for _, use := range step.uses {
			uses = append(uses, weir.HandlerUse{Handler: use.Handler, Queue: cmp.Or(use.Queue, d.queue)})
		}
	}
	workflow := weir.Define(definition, uses...)
	return workflow, checkState(input, d.steps, workflow.Definition().Steps)
}

// step is what each kind of step gives the workflow.
type step struct {
	message *pb.Step
	// uses have an empty queue where the workflow's applies.
	uses []weir.HandlerUse
	// effect tells the check of the state what the step reads and adds. It gets the step's final name.
	effect effect
	err    error
}

// step completes a message of any kind with the options that all steps share.
func (d *draft) step(message *pb.Step, does effect) Part {
	message.Name, message.When, message.Compensation = d.name, d.when, d.compensation
	result := step{message, d.uses, does, d.err}
	return option(func(workflow *draft) { workflow.steps = append(workflow.steps, result) })
}

// wait is step for the kinds whose Timeout bounds the step, and not one attempt of a task.
func (d *draft) wait(message *pb.Step, does effect) Part {
	if d.onTimeout != "" && d.timeout == nil {
		d.fail("OnTimeout needs a Timeout")
	}
	message.Timeout, message.OnTimeout = d.timeout, d.onTimeout
	return d.step(message, does)
}
