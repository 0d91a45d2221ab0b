package weir

import (
	"context"
	"fmt"
	"runtime/debug"

	"weir/sdk-go/internal/steps"
)

// StartedStep is a step that runs beside its handler.
type StartedStep[T any] struct {
	attempt *steps.Attempt
	ended   chan struct{}
	result  T
	err     error
}

// StartStep is RunStep in a goroutine of its own. The step has its key before StartStep returns, so steps that one
// goroutine starts may share a name. A panic in the function becomes the error of Wait, and is not stored.
func StartStep[T any](ctx context.Context, name string, work func(context.Context) (T, error), options ...StepOption) *StartedStep[T] {
	plan, err := planStep(ctx, name, options)
	if err != nil {
		return &StartedStep[T]{err: err}
	}
	plan.returning()
	s := &StartedStep[T]{attempt: plan.scope.Attempt(), ended: make(chan struct{})}
	go func() {
		returned := false
		defer close(s.ended)
		defer func() {
			if cause := recover(); cause != nil {
				s.err = fmt.Errorf("the step %q panicked: %v\n%s", plan.key, cause, debug.Stack())
			} else if !returned {
				s.err = fmt.Errorf("the step %q called runtime.Goexit", plan.key)
			}
		}()
		s.result, s.err = runPlanned(ctx, plan, work)
		returned = true
	}()
	return s
}

// Wait returns what RunStep would, and like it does not return if the handler is suspended.
func (s *StartedStep[T]) Wait() (T, error) {
	if s.attempt != nil {
		<-s.ended
		s.attempt.ExitIfSuspended()
	}
	return s.result, s.err
}
