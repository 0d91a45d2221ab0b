package weir

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/codec"
)

const (
	// Leaves room for the token and the rest of the request.
	maxOutputBytes = maxRequestBytes - 4096
	// More than the service keeps of a message or a stack.
	maxErrorBytes = 32_000
	// Ends the search of an error that is its own cause.
	maxCauses = 1000
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks a handler's error as one that skips the remaining attempts. It also says that the attempt had no
// effect, so no compensation undoes it. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type releaseError time.Duration

func (releaseError) Error() string { return "weir: the task was handed back" }

// Release is the error with which a handler hands its task back, after this long, without using up an attempt.
func Release(after time.Duration) error { return releaseError(max(after, 0)) }

// perform runs the handler, and calls `done` however that ends. It cannot return the result, since a goroutine
// that calls runtime.Goexit only runs its deferred calls.
func (h Handler) perform(ctx context.Context, task *Task, done func(*pb.TaskResult)) {
	var result *pb.TaskResult
	var err error
	defer func() {
		if cause := recover(); result == nil {
			result = crashed(cause)
			err, _ = cause.(error)
		}
		if failure := result.GetError(); failure != nil && task.attempt != nil {
			failure.UncaughtKeys = task.attempt.UncaughtKeys(failuresBehind(task.attempt, err))
		}
		// With a permanent error, even a handler that was told to stop vouches that its work failed.
		if ctx.Err() != nil && !result.GetError().GetPermanent() {
			result.Interrupted = true
		}
		done(result)
	}()
	output, err := h.body.run(ctx, task)
	if err != nil {
		result = failed(err)
	} else {
		result = returned(output, task)
	}
}

func returned(output any, task *Task) *pb.TaskResult {
	encoded, err := encodeObject("the handler's output", output)
	// The output of an item or of a compensation is not merged into the state.
	if err == nil && task.ItemJson == "" {
		encoded = codec.Respell(encoded, output, task.StateJson)
	}
	if len(encoded) > maxOutputBytes {
		err = fmt.Errorf("the handler's output takes %d bytes, too many for a request of 8 MiB: store it elsewhere and return a reference", len(encoded))
	}
	if err != nil {
		// Another attempt would be paid for, and end the same way. But the work was done.
		result := failed(Permanent(err))
		result.Interrupted = true
		return result
	}
	return &pb.TaskResult{Outcome: &pb.TaskResult_OutputJson{OutputJson: string(encoded)}}
}

func failed(err error) *pb.TaskResult {
	var found verdict
	found.read(err)
	// A permanent error or a release speaks only for itself, and not for an ordinary error that is joined to it.
	result := &pb.TaskResult{Interrupted: found.ordinary && (found.permanent || found.release != nil)}
	if found.release != nil && !found.permanent {
		result.Outcome = &pb.TaskResult_ReleaseAfter{ReleaseAfter: found.release}
	} else {
		result.Outcome = &pb.TaskResult_Error{Error: &pb.TaskError{Message: sendable(withCauses(err)), Permanent: found.permanent}}
	}
	return result
}

// crashed takes what was recovered, which is nil after runtime.Goexit.
func crashed(cause any) *pb.TaskResult {
	message := "the handler called runtime.Goexit"
	if cause != nil {
		// Unlike a call of Error, formatting survives a method that panics in its turn.
		message = fmt.Sprint("the handler panicked: ", cause)
	}
	return &pb.TaskResult{Outcome: &pb.TaskResult_Error{Error: &pb.TaskError{Message: sendable(message), Stack: sendable(string(debug.Stack()))}}}
}

// verdict is what the branches of a tree of errors say. The outermost mark on each branch counts.
type verdict struct {
	permanent, ordinary bool
	release             *durationpb.Duration
}

func (v *verdict) read(err error) {
	walk(err, func(each error) bool {
		if _, ok := itself[permanentError](each); ok {
			v.permanent = true
			// Some lists of errors hide each item behind As, and unwrap to the rest of the list.
			_, wraps := each.(permanentError)
			return !wraps
		}
		if after, ok := itself[releaseError](each); ok {
			v.release = durationpb.New(max(v.release.AsDuration(), time.Duration(after)))
		} else if len(causesOf(each)) == 0 {
			v.ordinary = true
		}
		return true
	})
}

// itself is errors.AsType without the search of causes.
func itself[Mark error](err error) (Mark, bool) {
	mark, ok := err.(Mark)
	if proxy, has := err.(interface{ As(any) bool }); has && !ok {
		ok = proxy.As(&mark)
	}
	return mark, ok
}

// withCauses adds the message of each cause that an error's own leaves out.
func withCauses(err error) (message string) {
	walk(err, func(each error) bool {
		if text := each.Error(); message == "" {
			message = text
		} else if !strings.Contains(message, text) {
			message += ": " + text
		}
		return len(message) < maxErrorBytes
	})
	return message
}

// walk visits an error, and the causes of each for which `visit` returns true.
func walk(err error, visit func(error) bool) {
	found := []error{err}
	for index := 0; index < min(len(found), maxCauses); index++ {
		if visit(found[index]) {
			found = append(found, causesOf(found[index])...)
		}
	}
}

func causesOf(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.DeleteFunc(slices.Clone(joined.Unwrap()), func(cause error) bool { return cause == nil })
	}
	if cause := errors.Unwrap(err); cause != nil {
		return []error{cause}
	}
	return nil
}

// Invalid UTF-8 in one result would keep the whole report from being encoded.
func sendable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "\uFFFD")
}
