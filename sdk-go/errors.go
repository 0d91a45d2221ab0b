package weir

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

// Error is a failed call. A call whose context ended returns the context's error instead, for errors.Is.
type Error struct {
	Code    codes.Code
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("weir: %s: %s", e.Code, e.Message) }

// GRPCStatus makes status.Code work on the error.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// BudgetError is a call that was refused for a budget. It wraps an *Error.
type BudgetError struct {
	Budget *pb.BudgetExceeded
	cause  *Error
}

func (e *BudgetError) Error() string { return e.cause.Error() }
func (e *BudgetError) Unwrap() error { return e.cause }

// RunFailedError is the result of a failed run. Run.Failure has the reason, and Retry can resume it.
type RunFailedError struct{ Run *pb.Run }

func (e *RunFailedError) Error() string {
	return fmt.Sprintf("weir: run %s failed at step %q: %s", e.Run.GetId(), e.Run.GetCurrentStep(), e.Run.GetFailure().GetMessage())
}

// RunCancelledError is the result of a cancelled run.
type RunCancelledError struct{ Run *pb.Run }

func (e *RunCancelledError) Error() string {
	return fmt.Sprintf("weir: run %s was cancelled: %q", e.Run.GetId(), e.Run.GetCancelReason())
}

func invalid(format string, args ...any) error {
	return &Error{codes.InvalidArgument, fmt.Sprintf(format, args...)}
}

func callError(code codes.Code, message string, budget *pb.BudgetExceeded) error {
	if budget != nil {
		return &BudgetError{budget, &Error{code, message}}
	}
	return &Error{code, message}
}

// transient tells whether the same call may succeed later. It may also have taken effect already.
func transient(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && (failure.Code == codes.Unavailable || failure.Code == codes.ResourceExhausted || failure.Code == codes.DeadlineExceeded)
}
