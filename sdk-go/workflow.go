package weir

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "weir/sdk-go/gen/weir/v1"
)

const defaultQueue = "default"

// Target is what Dispatch can start: a *Workflow or a Ref.
type Target interface{ aim(*pb.DispatchRequest) }

// Ref names a registered workflow. Without a version, its default one.
type Ref struct{ Name, Version string }

func (r Ref) aim(request *pb.DispatchRequest) {
	request.Target = &pb.DispatchRequest_Workflow{Workflow: &pb.WorkflowRef{Name: r.Name, Version: r.Version}}
}

// Workflow is an immutable definition, such as flow.New makes. Keep it: once the service has it, dispatches send only its hash.
type Workflow struct {
	definition *pb.Workflow
	uses       []HandlerUse
	hash       atomic.Pointer[string]
}

func (w *Workflow) aim(request *pb.DispatchRequest) {
	request.Target = &pb.DispatchRequest_Definition{Definition: w.definition}
}

// NewWorkflow is Define for a workflow that has only a name and steps.
func NewWorkflow(name string, steps ...*pb.Step) *Workflow {
	return Define(&pb.Workflow{Name: name, Steps: steps})
}

// HandlerUse is a handler that a workflow needs on a queue. An empty queue means "default".
type HandlerUse struct {
	Handler Handler
	Queue   string
}

// Define makes a workflow of a generated message, and of the handlers that a worker given it should serve.
// It copies the message, and names its tasks and for-each steps after their handlers. The service validates it.
func Define(definition *pb.Workflow, uses ...HandlerUse) *Workflow {
	w := &Workflow{definition: proto.CloneOf(definition)}
	nameSteps(w.definition.GetSteps())
	for _, use := range uses {
		w.uses = append(w.uses, HandlerUse{use.Handler, cmp.Or(use.Queue, defaultQueue)})
	}
	return w
}

// Handlers returns those of the workflow's steps, compensations and inline children, each with its queue's name.
func (w *Workflow) Handlers() []HandlerUse { return slices.Clone(w.uses) }

// Definition returns a copy, for use as a child of another workflow.
func (w *Workflow) Definition() *pb.Workflow { return proto.CloneOf(w.definition) }

// Kind is what a step does.
type Kind interface {
	proto.Message
	*pb.Task | *pb.ForEach | *pb.Parallel | *pb.StartWorkflows | *pb.RunWorkflow |
		*pb.WaitForWorkflow | *pb.WaitForWorkflows | *pb.WaitForSignal | *pb.WaitForSignals |
		*pb.Gate | *pb.Delay | *pb.Branch | *pb.Repeat
}

// Step makes a step of any kind. `with` has the fields that all steps share, such as Name, When and Timeout.
func Step[K Kind](kind K, with ...*pb.Step) *pb.Step {
	step := &pb.Step{}
	for _, shared := range with {
		proto.Merge(step, shared)
	}
	message, value := step.ProtoReflect(), kind.ProtoReflect()
	fields := message.Descriptor().Oneofs().ByName("kind").Fields()
	for index := range fields.Len() {
		if field := fields.Get(index); field.Message() == value.Descriptor() && value.IsValid() {
			message.Set(field, protoreflect.ValueOfMessage(value))
		}
	}
	return step
}

// Do makes a step that runs one task of this handler.
func Do(handler string) *pb.Step { return Step(&pb.Task{Handler: handler}) }

// Names are hashed, so every SDK follows this same rule.
func nameSteps(steps []*pb.Step) {
	wanted := func(step *pb.Step) string {
		return cmp.Or(step.GetName(), step.GetTask().GetHandler(), step.GetForEach().GetTask().GetHandler())
	}
	claims := map[string]int{}
	for _, step := range steps {
		claims[wanted(step)]++
	}
	for _, step := range steps {
		name := wanted(step)
		reserved := strings.HasPrefix(name, "_") || strings.Trim(name, "0123456789") == ""
		if claims[name] == 1 && !reserved {
			step.Name = name
		}
		nameSteps(step.GetStartWorkflows().GetDefinition().GetSteps())
		nameSteps(step.GetRunWorkflow().GetDefinition().GetSteps())
	}
}
