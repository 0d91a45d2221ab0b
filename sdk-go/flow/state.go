package flow

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/codec"
)

// Go cannot merge two struct types at compile time, so the state's type is followed from step to step here.
// Only what can never work is refused: a key that some path through the workflow provides counts as provided.

var (
	anything       = reflect.TypeFor[any]()
	anObject       = reflect.TypeFor[weir.State]()
	aList          = reflect.TypeFor[[]any]()
	aListOfStrings = reflect.TypeFor[[]string]()
)

// effect says what the step of this name reads from the state and adds to it.
type effect func(s *state, name string)

func noEffect(*state, string) {}

// state is what is known of the keys that a run can have.
type state struct {
	// keys has the types that each may hold.
	keys map[string][]reflect.Type
	// open is set once something of no fixed type has been merged, so that any key may hold anything.
	open bool
	err  error
}

func checkState(input reflect.Type, steps []step, named []*pb.Step) error {
	s := &state{keys: map[string][]reflect.Type{}}
	s.merge(input)
	// In a loop, a step may read what a later one added in the pass before.
	if loops(named) {
		for index, step := range steps {
			step.effect(s, named[index].Name)
		}
		s.err = nil
	}
	for index, step := range steps {
		if step.effect(s, named[index].Name); s.err != nil {
			return fmt.Errorf("step %d: %w", index, s.err)
		}
	}
	return nil
}

// loops tells whether any step can go to itself or to an earlier one.
func loops(steps []*pb.Step) bool {
	passed := map[string]bool{}
	for index, step := range steps {
		passed[cmp.Or(step.Name, fmt.Sprint(index))] = true
		targets := []string{step.OnTimeout, step.GetRepeat().GetFromStep(), step.GetGate().GetOnReject(), step.GetBranch().GetDefaultStep()}
		for _, each := range step.GetBranch().GetCases() {
			targets = append(targets, each.NextStep)
		}
		if slices.ContainsFunc(append(targets, step.GetTask().GetNextSteps()...), func(name string) bool { return passed[name] }) {
			return true
		}
	}
	return false
}

func (s *state) fail(format string, args ...any) { s.err = cmp.Or(s.err, fmt.Errorf(format, args...)) }

func (s *state) add(key string, t reflect.Type) { s.keys[key] = append(s.keys[key], t) }

// merge takes nil for the output of a handler that is served elsewhere.
func (s *state) merge(t reflect.Type) {
	if t == nil || !codec.IsStruct(t) {
		s.open = true
		return
	}
	for _, field := range codec.Fields(codec.Pointee(t)) {
		s.add(field.Key, typeOf(field))
	}
}

// storeOrMerge is for an object that comes from outside the workflow.
func (s *state) storeOrMerge(resultKey string) {
	if resultKey == "" {
		s.open = true
	} else {
		s.add(resultKey, anObject)
	}
}

// run is for the handlers of one step, none of which sees what another returns.
func (s *state) run(handlers ...weir.Handler) {
	for _, handler := range handlers {
		if handler.Types().Item != nil {
			s.fail("the handler %q takes an item, which only ForEach gives", handler.Name)
		}
		s.read(handler)
	}
	for _, handler := range handlers {
		s.merge(handler.Types().Output)
	}
}

// read checks the fields of a handler's state, each of which takes its key in any case.
func (s *state) read(handler weir.Handler) {
	types := handler.Types()
	if types.State == nil || !codec.IsStruct(types.State) {
		return
	}
	// One struct often serves for both, and its fields begin as zeros.
	own := &state{keys: map[string][]reflect.Type{}}
	own.merge(types.Output)
	for _, field := range codec.Fields(codec.Pointee(types.State)) {
		held := s.inAnyCase(field.Key)
		if len(held) > 0 || !field.Optional && len(own.inAnyCase(field.Key)) == 0 {
			s.check(fmt.Sprintf("the handler %q", handler.Name), field.Key, typeOf(field), held)
		}
	}
}

func (s *state) inAnyCase(wanted string) (held []reflect.Type) {
	for key, types := range s.keys {
		if strings.EqualFold(key, wanted) {
			held = append(held, types...)
		}
	}
	return held
}

// need checks a key that the service reads, if it is set.
func (s *state) need(who, key string, wanted reflect.Type) {
	if key != "" {
		s.check(who, key, wanted, s.keys[key])
	}
}

func (s *state) check(who, key string, wanted reflect.Type, held []reflect.Type) {
	switch {
	case s.open:
	case len(held) == 0:
		s.fail("%s needs the key %q, which neither the input nor an earlier step provides", who, key)
	case !slices.ContainsFunc(held, func(t reflect.Type) bool { return fits(t, wanted, 0) }):
		s.fail("%s needs %s under the key %q, which holds %s", who, wanted, key, held[0])
	}
}

// fits compares kinds of JSON, through a few levels of lists. The type of a list may contain itself.
func fits(held, wanted reflect.Type, depth int) bool {
	heldKind, wantedKind := codec.KindOf(held), codec.KindOf(wanted)
	if heldKind == codec.List && wantedKind == codec.List && depth < 8 {
		return fits(codec.Pointee(held).Elem(), codec.Pointee(wanted).Elem(), depth+1)
	}
	return heldKind == wantedKind || heldKind == codec.Anything || wantedKind == codec.Anything
}

func typeOf(field codec.Field) reflect.Type {
	if field.Quoted {
		return anything
	}
	return field.Type
}
