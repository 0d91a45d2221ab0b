package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weir "weir/sdk-go"
	"weir/sdk-go/flow"
	pb "weir/sdk-go/gen/weir/v1"
)

const (
	usedKeyCount = 64
	parking      = 50 * time.Millisecond
)

type counter struct {
	N int `json:"n"`
}

var (
	add = weir.Handle("add", func(_ context.Context, in counter, _ *weir.Task) (counter, error) {
		return counter{in.N + 1}, nil
	})
	chains = map[int]*weir.Workflow{1: chain(1), 3: chain(3), 10: chain(10)}
	parent = flow.Must(flow.New[weir.State]("parent",
		flow.StartWorkflows("items", chains[1], flow.Group("children"), flow.ResultKey("ids")),
		flow.WaitForWorkflows(flow.StartedIn("children"), flow.ResultKey("children")),
	))
	gate = flow.Must(flow.New[weir.State]("gate", flow.WaitForSignal("go")))
)

func chain(size int) *weir.Workflow {
	return flow.Must(flow.New[counter](fmt.Sprint("steps", size), slices.Repeat([]flow.Part{flow.Do(add)}, size)...))
}

// An operation checks its result. One that prepares moves `began` to the start of its measured part.
type operation = func(size, n int, began *time.Time)

type load struct {
	*weir.Client
	ctx      context.Context
	usedKeys []string
}

func (l *load) prepare(j job) operation {
	if j.Kind == "work" {
		return l.work(j)
	}
	if j.Kind == "handlerWork" {
		return l.handlerWork(j.Shape)
	}
	if j.Kind == "used-key" && l.usedKeys == nil {
		var group sync.WaitGroup
		for n := range usedKeyCount {
			key := rand.Text()
			l.usedKeys = append(l.usedKeys, key)
			group.Go(func() {
				check(l.Execute(l.ctx, chains[3], counter{n}, nil, &weir.DispatchOptions{IdempotencyKey: key}), nil)
			})
		}
		group.Wait()
	}
	return map[string]operation{"steps": l.steps, "stubs": l.stubs, "handlerSteps": l.handlerSteps, "children": l.children, "used-key": l.usedKey, "signal": l.signal}[j.Kind]
}

// The SDK gives each dispatch a random idempotency key.
func (l *load) steps(size, n int, _ *time.Time) {
	var state counter
	check(l.Execute(l.ctx, chains[size], counter{n}, &state, nil), nil)
	check(state.N, n+size)
}

func (l *load) stubs(size, n int, _ *time.Time) {
	run := must(pb.NewWorkflowServiceClient(l.Conn()).Dispatch(l.ctx, &pb.DispatchRequest{
		Target:         &pb.DispatchRequest_Workflow{Workflow: &pb.WorkflowRef{Name: fmt.Sprint("steps", size)}},
		InitialState:   &pb.DispatchRequest_InputJson{InputJson: fmt.Sprintf(`{"n":%d}`, n)},
		IdempotencyKey: rand.Text(),
		Wait:           durationpb.New(25 * time.Second),
	})).Run
	var state counter
	check(run.Status, pb.RunStatus_RUN_STATUS_COMPLETED)
	check(weir.Decode(run.StateJson, &state), nil)
	check(state.N, n+size)
}

func (l *load) children(size, n int, _ *time.Time) {
	items := make([]counter, size)
	for index := range items {
		items[index].N = n + index
	}
	var state struct {
		IDs      []string
		Children map[string]counter
	}
	check(l.Execute(l.ctx, parent, weir.State{"items": items}, &state, nil), nil)
	check(len(state.IDs), size)
	for index, id := range state.IDs {
		check(state.Children[id].N, n+index+1)
	}
}

func (l *load) usedKey(_, index int, _ *time.Time) {
	n := index % usedKeyCount
	run := must(l.Dispatch(l.ctx, chains[3], counter{n}, &weir.DispatchOptions{IdempotencyKey: l.usedKeys[n]}))
	check(run.Created || run.Mismatch, false)
}

func (l *load) signal(_, n int, began *time.Time) {
	run := must(l.Dispatch(l.ctx, gate, nil, nil))
	state := counter{-1}
	var result sync.WaitGroup
	result.Go(func() { check(run.Result(l.ctx, &state), nil) })
	time.Sleep(parking)
	*began = time.Now()
	must(run.Signal(l.ctx, weir.Signal{Name: "go", Data: counter{n}}))
	result.Wait()
	check(state.N, n)
}
