package flow

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weir "weir/sdk-go"
)

// The conformance suite checks the definitions of every step and option against the other SDKs'.

func handler[In, Out any](name string) weir.Handler {
	return weir.Handle(name, func(context.Context, In, *weir.Task) (output Out, _ error) { return output, nil })
}

func itemHandler[Item any](name string) weir.Handler {
	return weir.HandleItem(name, func(context.Context, struct{}, Item, *weir.Task) (words, error) { return words{}, nil })
}

type (
	none struct{}
	text struct {
		Text string `json:"text"`
	}
	words struct {
		Words []string `json:"words"`
	}
)

var (
	split   = handler[text, words]("split")
	join    = handler[words, none]("join")
	measure = itemHandler[string]("measure")
)

func TestWhatCanNeverWorkIsRefused(t *testing.T) {
	for expected, parts := range map[string][]Part{
		`step 0: the handler "join" needs the key "words"`:     {Do(join), Do(split)},
		`step 0: the handler "join" needs the key "words", w`:  {Parallel(Task(split), Task(join))},
		`step 1: ForEach needs the key "Words"`:                {Do(split), ForEach("Words", measure)},
		`needs []int under the key "words", which holds []str`: {Do(split), ForEach("words", itemHandler[int]("count"))},
		`needs int under the key "Text", which holds string`:   {Do(handler[struct{ Text int }, none]("a"))},
		`StartWorkflows needs []interface {} under the key`:    {StartWorkflows("text", weir.Ref{Name: "a"})},
		`InputKey needs the key "request"`:                     {RunWorkflow(weir.Ref{Name: "a"}, InputKey("request"))},
		`StateKey needs the key "ids"`:                         {WaitForWorkflows(StateKey("ids"))},
		`step 1: the handler "join" needs`:                     {WaitForSignal("a", ResultKey("data")), Do(join)},
		`takes an item, which only ForEach gives`:              {Do(measure)},
		`set Name or ResultKey`:                                {Do(split), ForEach("words", measure), ForEach("words", measure)},
		`step 0: its handler has no name`:                      {Do(split, Compensation(weir.Handler{}))},
		`When needs a CEL condition`:                           {Do(split, When(""))},
		`OnTimeout needs a Timeout`:                            {WaitForSignal("a", OnTimeout(End))},
		`MaxAttempts must be from 1`:                           {MaxAttempts(0), Do(split)},
		`cannot hold 9007199254740993 at /ids/0`:               {WaitForSignal("a", Match(weir.State{"ids": []int64{1<<53 + 1}}))},
		`Match: []int is not a JSON object`:                    {WaitForSignal("a", Match([]int{1}))},
		`takes one id or a StateKey`:                           {WaitForWorkflow(StartedIn("group"))},
		`its child is nil`:                                     {RunWorkflow((*weir.Workflow)(nil))},
		`a step or an option is nil`:                           {Do(split), nil},
		`it needs a name and a step`:                           {Version("1")},
	} {
		workflow, err := New[text]("flow", parts...)
		if workflow != nil || status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected %q, and got %v", expected, err)
		}
	}
	if _, err := New[string]("flow", Do(split)); err == nil {
		t.Error("a string was taken for an input")
	}
}

func TestWhatCanWorkIsAccepted(t *testing.T) {
	type optional struct {
		Note  *string
		Count int `json:"count,omitzero"`
	}
	type results struct {
		Sizes ForEachResult[words] `json:"measure_results"`
		Ok    Verdict[none]
	}
	for name, parts := range map[string][]Part{
		"in order":            {Do(split), ForEach("words", measure), WaitForApproval("ok"), Do(handler[results, none]("a"))},
		"optional keys":       {Do(handler[optional, none]("a"))},
		"its own output":      {Do(handler[words, words]("a"))},
		"a loop":              {Do(join), Do(split), RepeatUntil("join", "true", 2)},
		"a jump back":         {Do(join), Do(split, NextSteps("join"))},
		"a signal's data":     {WaitForSignal("a", Match(weir.State{"price": 0.1})), Do(join)},
		"a remote handler":    {Do(weir.Remote("a")), Do(join)},
		"an untyped output":   {Do(handler[none, weir.State]("a")), ForEach("any", measure)},
		"a type with methods": {Do(handler[struct{ Text time.Time }, none]("a"))},
	} {
		if _, err := New[text]("flow", parts...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAWorkflowKnowsItsHandlersAndTheirQueues(t *testing.T) {
	child := Must(New[words]("child", Do(join)))
	parent := Must(New[text]("parent",
		Queue("main"), Do(split, Compensation(join, Queue("undo"))), Do(weir.Remote("elsewhere")),
		Parallel(Task(join, Queue("gpu"))), RunWorkflow(child),
	))
	var found []string
	for _, use := range parent.Handlers() {
		found = append(found, use.Handler.Name+"@"+use.Queue)
	}
	if expected := "[join@undo split@main join@gpu join@default]"; fmt.Sprint(found) != expected {
		t.Fatalf("expected %s, and got %s", expected, found)
	}
}

func TestAStepCanBeUsedAgain(t *testing.T) {
	step := Do(split)
	once, twice := Must(New[text]("once", step)), Must(New[text]("twice", step, step))
	if once.Definition().Steps[0].Name != "split" || twice.Definition().Steps[0].Name != "" {
		t.Fatal(once.Definition(), twice.Definition())
	}
}

func TestAnOptionFitsOnlyTheStepsThatTakeIt(t *testing.T) {
	takes := func(step, option any) bool {
		options := reflect.TypeOf(step).In(reflect.TypeOf(step).NumIn() - 1).Elem()
		return reflect.TypeOf(option).Out(0).Implements(options)
	}
	if !takes(ForEach, Quorum) || takes(Do, Quorum) || takes(WaitForApproval, OnReject) || takes(Task, When) || takes(New[text], Lease) {
		t.Fatal("an option has the wrong type")
	}
}

func TestALimitDoesNotWrapRound(t *testing.T) {
	if limit := weir.Budget(weir.MaxStateBytes(math.MaxInt)).GetMaxStateBytes(); limit != math.MaxInt32 {
		t.Fatal(limit)
	}
}
