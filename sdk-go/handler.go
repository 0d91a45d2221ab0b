package weir

import (
	"context"
	"fmt"
	"reflect"

	"weir/sdk-go/internal/codec"
)

// Handler is a kind of task, declared once for both the steps that use it and the workers that serve it.
type Handler struct {
	Name string
	// CostUnits is what one task costs unless its step says otherwise. 0 means 1.
	CostUnits int64
	// body is nil for a handler that is served elsewhere.
	body *handlerBody
}

type handlerBody struct {
	types HandlerTypes
	run   func(context.Context, *Task) (any, error)
}

// HandlerTypes are the Go types that a handler reads and returns. Item is nil unless it came from HandleItem.
type HandlerTypes struct{ State, Item, Output reflect.Type }

// Types returns none for a handler from Remote.
func (h Handler) Types() HandlerTypes {
	if h.body == nil {
		return HandlerTypes{}
	}
	return h.body.types
}

// Remote names a handler that another program serves.
func Remote(name string) Handler { return Handler{Name: name} }

// Handle makes a handler. The run's state is decoded into In, and Out is merged into the state. The context ends
// when the work is no longer wanted. Return an error if you stop early: a nil error says that the work was done.
//
// Handle panics if In or Out cannot stand for a JSON object, since every task would fail.
func Handle[In, Out any](name string, work func(ctx context.Context, state In, task *Task) (Out, error)) Handler {
	mustFit(name, "state", codec.CheckObject(reflect.TypeFor[In](), codec.Read))
	mustFit(name, "output", codec.CheckObject(reflect.TypeFor[Out](), codec.Written))
	return Handler{Name: name, body: &handlerBody{
		types: HandlerTypes{State: reflect.TypeFor[In](), Output: reflect.TypeFor[Out]()},
		run: func(ctx context.Context, task *Task) (any, error) {
			var state In
			if err := Decode(task.StateJson, &state); err != nil {
				return nil, Permanent(fmt.Errorf("the state does not fit the handler: %w", err))
			}
			return work(ctx, state, task)
		},
	}}
}

// HandleItem is Handle for the handler of a for-each, which also gets its item.
func HandleItem[In, Item, Out any](name string, work func(ctx context.Context, state In, item Item, task *Task) (Out, error)) Handler {
	mustFit(name, "item", codec.Check(reflect.TypeFor[Item](), codec.Read))
	handler := Handle(name, func(ctx context.Context, state In, task *Task) (output Out, err error) {
		var item Item
		if err := task.Item(&item); err != nil {
			return output, Permanent(fmt.Errorf("the item does not fit the handler: %w", err))
		}
		return work(ctx, state, item, task)
	})
	handler.body.types.Item = reflect.TypeFor[Item]()
	return handler
}

func mustFit(handler, what string, err error) {
	if err != nil {
		panic(invalid("the handler %q cannot have this type for its %s: %v", handler, what, err))
	}
}
