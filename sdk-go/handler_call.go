package weir

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/steps"
)

// What steps and waits have in common: how a call gets its key, and how its outcome reaches the handler.

// ErrSuspended is the cause with which a handler's context ends when the handler has only been waiting, or its worker
// hands it over between two steps. No step or wait returns it. Each goroutine that is in one, or begins one later,
// ends by runtime.Goexit. What the handler then returns, writes or reports is ignored, and it is replayed later.
var ErrSuspended = steps.ErrSuspended

// StepError is a step or a wait that has failed. It does not wrap the function's own error, which a replay could not.
type StepError struct {
	// Step is its key, as the history shows it.
	Step    string
	Message string
	// Type is that of the function's error, such as "*net.OpError".
	Type      string
	Permanent bool
	// Failure is set if the service failed the step, as for a timeout or a budget.
	Failure *pb.Failure
	noted   *steps.Failure
}

func (e *StepError) Error() string { return fmt.Sprintf("the step %q failed: %s", e.Step, e.Message) }

// Unwrap gives a *BudgetError for a step that did not fit, and keeps a permanent error permanent.
func (e *StepError) Unwrap() error {
	switch {
	case e.Failure.GetBudget() != nil:
		return callError(codes.FailedPrecondition, e.Message, e.Failure.Budget)
	case e.Permanent:
		return Permanent(errors.New(e.Message))
	}
	return nil
}

// call is a step or a wait that has its key.
type call struct {
	scope     *steps.Scope
	key       string
	returning func()
}

func scopeOf(ctx context.Context) (*steps.Scope, error) {
	if scope := steps.ScopeOf(ctx); scope != nil {
		return scope, nil
	}
	return nil, invalid("this call needs a context that comes from a handler's")
}

func beginCall(ctx context.Context, name string, mayWait bool) (c call, err error) {
	if c.scope, err = scopeOf(ctx); err != nil {
		return c, err
	}
	if c.key, c.returning, err = c.scope.NextKey(ctx, name, mayWait); err != nil {
		c.scope.Attempt().ExitIfSuspended()
	}
	return c, typedMistake(err)
}

func typedMistake(err error) error {
	switch err.(type) {
	case steps.Misuse:
		return invalid("%v", err)
	case steps.Ambiguity:
		// In another attempt the first use would be replayed at once, and the clash go unseen.
		return Permanent(invalid("%v", err))
	}
	return err
}

// outcomeAs decodes even a result that was just made, so that the first attempt sees what a replay will.
func outcomeAs[T any](scope *steps.Scope, stored *pb.StoredStep, keys []string) (result T, err error) {
	if output, ok := stored.GetOutcome().(*pb.StoredStep_OutputJson); ok {
		if output.OutputJson == "" {
			return result, nil
		}
		if err := Decode(output.OutputJson, &result); err != nil {
			return *new(T), fmt.Errorf("the result of the step %q does not fit its type: %w", stored.Key, err)
		}
		return result, nil
	}
	own, failure := stored.GetError(), stored.GetFailure()
	return result, &StepError{
		Step: stored.GetKey(), Message: own.GetMessage() + failure.GetMessage(), Type: own.GetType(), Permanent: own.GetPermanent(),
		Failure: failure, noted: scope.Attempt().Failed(keys, failure != nil),
	}
}

// failuresBehind finds the attempt's failed steps that an error wraps or joins.
func failuresBehind(attempt *steps.Attempt, err error) (found []*steps.Failure) {
	walk(err, func(each error) bool {
		if failed, ok := itself[*StepError](each); ok && attempt.Owns(failed.noted) {
			found = append(found, failed.noted)
		}
		return true
	})
	return found
}
