package weir

import (
	"errors"
	"fmt"
	"strings"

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

// BudgetError is a call or a step that was refused for a budget. It wraps an *Error.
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

// typed turns an error of gRPC into the SDK's own.
func (c *Client) typed(err error) error {
	if _, done := errors.AsType[*Error](err); done || err == nil {
		return err
	}
	if c.open.Err() != nil {
		return &Error{codes.Canceled, "the client is closed"}
	}
	failure := status.Convert(err)
	message := failure.Message()
	// This is how a stream appears that a dying replica or a proxy has reset.
	if failure.Code() == codes.Canceled || failure.Code() == codes.Internal && strings.Contains(message, "RST_STREAM") {
		return &Error{codes.Unavailable, message}
	}
	// This is how a server appears that answers in HTTP/1.1, without TLS and with it.
	if failure.Code() == codes.Unavailable && (strings.Contains(message, "HTTP/1.1 header") || strings.Contains(message, "no application protocol")) {
		message = "this port does not speak gRPC; is it Weir's HTTP port, in place of its gRPC port? " + message
	}
	var budget *pb.BudgetExceeded
	for _, detail := range failure.Details() {
		if exceeded, ok := detail.(*pb.BudgetExceeded); ok {
			budget = exceeded
		}
	}
	return callError(failure.Code(), message, budget)
}
