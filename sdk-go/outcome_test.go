package weir

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

func outcome(t *testing.T, handler Handler, state string) *pb.TaskResult {
	return outcomeOf(t.Context(), handler, &pb.LeasedTask{StateJson: state})
}

func outcomeOf(ctx context.Context, handler Handler, leased *pb.LeasedTask) *pb.TaskResult {
	results := make(chan *pb.TaskResult)
	go handler.perform(ctx, &Task{LeasedTask: leased}, func(result *pb.TaskResult) { results <- result })
	return <-results
}

func endingWith(end func() error) Handler {
	return Handle("a", func(context.Context, State, *Task) (State, error) { return nil, end() })
}

// quiet has a cause that its message leaves out.
type quiet struct{ cause error }

func (q *quiet) Error() string { return "outer" }
func (q *quiet) Unwrap() error { return q.cause }

type hiding struct{ error }

func (h hiding) As(target any) bool { return errors.As(h.error, target) }

func TestAnErrorIsRecordedWithItsCauses(t *testing.T) {
	inner, other := errors.New("inner"), errors.New("other")
	cycle := &quiet{}
	cycle.cause = cycle
	for expected, err := range map[string]error{
		"outer: inner":        &quiet{inner},
		"outer":               cycle,
		"call: inner":         fmt.Errorf("call: %w", inner),
		"outer: inner\nother": &quiet{errors.Join(inner, other)},
		"other\nouter: inner": errors.Join(other, Permanent(&quiet{inner})),
	} {
		t.Run(expected, func(t *testing.T) {
			equal(t, outcome(t, endingWith(func() error { return err }), "{}").GetError().GetMessage(), expected)
		})
	}
}

func TestWhatAWrappedOrJoinedErrorMeans(t *testing.T) {
	declined, lost, later := Permanent(errors.New("declined")), errors.New("no answer"), Release(time.Second)
	for name, each := range map[string]struct {
		err                         error
		permanent, release, mayHave bool
	}{
		"ordinary":                {err: lost},
		"wrapped permanent":       {err: fmt.Errorf("pay: %w", declined), permanent: true},
		"all permanent":           {err: errors.Join(declined, &quiet{declined}), permanent: true},
		"permanent around a join": {err: Permanent(errors.Join(lost, later)), permanent: true},
		"permanent and ordinary":  {err: errors.Join(lost, declined), permanent: true, mayHave: true},
		"permanent and a release": {err: errors.Join(later, declined), permanent: true},
		"permanent behind As":     {err: hiding{declined}, permanent: true},
		"wrapped release":         {err: fmt.Errorf("throttled: %w", later), release: true},
		"release and ordinary":    {err: errors.Join(lost, later), release: true, mayHave: true},
	} {
		t.Run(name, func(t *testing.T) {
			result := outcome(t, endingWith(func() error { return each.err }), "{}")
			equal(t, result.GetError().GetPermanent(), each.permanent)
			equal(t, result.GetReleaseAfter().AsDuration() == time.Second, each.release)
			equal(t, result.Interrupted, each.mayHave)
		})
	}
}

func TestAPanicOrAnExitFailsOnlyItsAttempt(t *testing.T) {
	for expected, end := range map[string]func() error{
		"the handler panicked: bad \uFFFD byte": func() error { panic("bad \xff byte") },
		"the handler panicked: no":              func() error { panic(Permanent(errors.New("no"))) },
		"the handler called runtime.Goexit":     func() error { runtime.Goexit(); return nil },
		"nil pointer dereference":               func() error { return (*RunFailedError)(nil) },
	} {
		t.Run(expected, func(t *testing.T) {
			failure := outcome(t, endingWith(end), "{}").GetError()
			contains(t, failure.GetMessage(), expected)
			contains(t, failure.GetStack(), "sdk-go")
			equal(t, failure.Permanent, false)
		})
	}
}

func TestAHandlerThatWasToldToStopIsInterruptedUnlessItsErrorIsPermanent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range []error{nil, errors.New("cut off"), Release(0), Permanent(errors.New("declined"))} {
		result := outcomeOf(ctx, endingWith(func() error { return err }), &pb.LeasedTask{StateJson: "{}"})
		equal(t, result.Interrupted, !result.GetError().GetPermanent())
	}
}

func TestACompensationKnowsWhatItUndoes(t *testing.T) {
	undo := undoOf(&pb.Undo{Failure: &pb.Failure{}, OutcomeKnown: true, ItemIndexes: []int32{0, 2}, TaskIdPrefix: "t."})
	equal(t, fmt.Sprint(undo.Cause, undo.OutcomeKnown, undo.TaskIDs), "failedtrue [t.0 t.2]")
	undo = undoOf(&pb.Undo{CancelReason: "why", TaskId: "t"})
	equal(t, undo.Cause == RunCancelled && undo.Reason == "why" && undo.TaskIDs[0] == "t", true)
	equal(t, undoOf(nil), nil)
}

func TestAnItemIsDecodedOrFailsForGood(t *testing.T) {
	measure := HandleItem("a", func(_ context.Context, _ State, words []string, _ *Task) (State, error) {
		return State{"size": len(words)}, nil
	})
	equal(t, outcomeOf(t.Context(), measure, &pb.LeasedTask{StateJson: "{}", ItemJson: `["a"]`}).GetOutputJson(), `{"size":1}`)
	failure := outcomeOf(t.Context(), measure, &pb.LeasedTask{StateJson: "{}", ItemJson: `["a",2]`}).GetError()
	contains(t, failure.GetMessage(), "the item does not fit", `"/1"`)
	equal(t, failure.Permanent, true)
}
