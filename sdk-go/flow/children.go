package flow

import (
	"cmp"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// StartWorkflows starts one independent run for each item of a list in the state, and moves on.
// The key for their ids defaults to "started_workflow_ids".
func StartWorkflows(itemsKey string, child weir.Target, options ...StartOption) Part {
	d := gather(options)
	start := &pb.StartWorkflows{
		ItemsKey: itemsKey, ResultKey: d.resultKey, PayloadKey: d.payloadKey,
		GroupKey: d.group, InheritState: d.inheritState, ChildKey: d.childKey,
	}
	if definition, ref := d.child(child); definition != nil {
		start.Target = &pb.StartWorkflows_Definition{Definition: definition}
	} else {
		start.Target = &pb.StartWorkflows_Workflow{Workflow: ref}
	}
	return d.step(&pb.Step{Kind: &pb.Step_StartWorkflows{StartWorkflows: start}}, func(s *state, _ string) {
		s.need("StartWorkflows", itemsKey, aList)
		s.add(cmp.Or(d.resultKey, "started_workflow_ids"), aListOfStrings)
	})
}

// RunWorkflow runs another workflow as one step. Failure and cancellation pass between the two runs.
func RunWorkflow(child weir.Target, options ...NestedOption) Part {
	d := gather(options)
	nested := &pb.RunWorkflow{InputKey: d.inputKey, ResultKey: d.resultKey}
	if definition, ref := d.child(child); definition != nil {
		nested.Target = &pb.RunWorkflow_Definition{Definition: definition}
	} else {
		nested.Target = &pb.RunWorkflow_Workflow{Workflow: ref}
	}
	return d.wait(&pb.Step{Kind: &pb.Step_RunWorkflow{RunWorkflow: nested}}, func(s *state, _ string) {
		s.need("InputKey", d.inputKey, anObject)
		s.storeOrMerge(d.resultKey)
	})
}

// Group remembers the new runs, outside the state, for a wait for StartedIn this group.
func Group(name string) StartOption {
	return option(func(d *draft) { d.group = name })
}

// PayloadKey says where an item that is not an object goes in the child's state. It defaults to "item".
func PayloadKey(key string) StartOption {
	return option(func(d *draft) { d.payloadKey = key })
}

// InheritState gives each child the parent's state too, less the items and the result.
func InheritState() StartOption {
	return option(func(d *draft) { d.inheritState = true })
}

// ChildKey gives each child an idempotency key: the prefix, then this field of its item, or with "" the item itself.
func ChildKey(prefix, field string) StartOption {
	return option(func(d *draft) { d.childKey = &pb.ChildKey{Prefix: prefix, Field: field} })
}

// InputKey names the object in the state that is the child's input. Without it, that is the whole state.
func InputKey(key string) NestedOption {
	return option(func(d *draft) { d.inputKey = key })
}

// child gives one of the two. A worker that serves the parent serves an inline child too.
func (d *draft) child(target weir.Target) (*pb.Workflow, *pb.WorkflowRef) {
	if ref, ok := target.(*weir.Ref); ok && ref != nil {
		target = *ref
	}
	if ref, ok := target.(weir.Ref); ok {
		return nil, &pb.WorkflowRef{Name: ref.Name, Version: ref.Version}
	}
	if workflow, _ := target.(*weir.Workflow); workflow != nil {
		d.uses = append(d.uses, workflow.Handlers()...)
		return workflow.Definition(), nil
	}
	d.fail("its child is nil")
	return nil, nil
}
