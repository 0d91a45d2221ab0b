package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/codec"
	"weir/sdk-go/internal/steps"
	"weir/sdk-go/internal/worker"
)

const maxStepResultBytes = 3 << 20

// StepOption is for RunStep and StartStep.
type StepOption func(*stepPlan)

// CostUnits is reserved before the step's function is called, and charged unless that calls ReportCost.
func CostUnits(units int64) StepOption { return func(p *stepPlan) { p.start.CostUnits = units } }

// LimitGroup puts the step under the shared limit of this name. With a value, such as a customer's id, the limit
// applies to each value apart.
func LimitGroup(group, value string) StepOption {
	return func(p *stepPlan) { p.start.LimitGroup, p.start.LimitGroupValue = group, value }
}

// RetryPolicy is for a step's own tries. The pause doubles with each, and is shortened at random by up to half.
type RetryPolicy struct {
	// MaxAttempts defaults to 3.
	MaxAttempts int
	// InitialBackoff defaults to a second, and MaxBackoff to a minute.
	InitialBackoff, MaxBackoff time.Duration
}

// Retry tries a step again after an error that is not permanent. Without it, a step is tried once.
func Retry(policy RetryPolicy) StepOption {
	policy.MaxAttempts, policy.InitialBackoff = cmp.Or(policy.MaxAttempts, 3), cmp.Or(policy.InitialBackoff, time.Second)
	policy.MaxBackoff = cmp.Or(policy.MaxBackoff, max(time.Minute, policy.InitialBackoff))
	return func(p *stepPlan) { p.retry = policy }
}

func (p RetryPolicy) pauseAfter(try int) time.Duration {
	pause := p.MaxBackoff
	if p.InitialBackoff <= p.MaxBackoff>>(try-1) {
		pause = p.InitialBackoff << (try - 1)
	}
	return pause - rand.N(pause/2+1)
}

// stepPlan is a step that has its key.
type stepPlan struct {
	call
	start pb.StepStart
	retry RetryPolicy
}

// RunStep calls the function and stores its result, which must be JSON. A later attempt gets that result without a
// call. The context must come from a handler's, and the function must use the one that it is given.
//
// A step that has failed gives a *StepError, which wraps a *BudgetError if the step did not fit. If the handler is
// suspended, RunStep does not return: see ErrSuspended.
func RunStep[T any](ctx context.Context, name string, work func(context.Context) (T, error), options ...StepOption) (T, error) {
	plan, err := planStep(ctx, name, options)
	if err != nil {
		return *new(T), err
	}
	defer plan.returning()
	return runPlanned(ctx, plan, work)
}

func planStep(ctx context.Context, name string, options []StepOption) (plan *stepPlan, err error) {
	plan = &stepPlan{retry: RetryPolicy{MaxAttempts: 1}}
	for _, option := range options {
		option(plan)
	}
	start, retry := &plan.start, plan.retry
	switch {
	case !isName(name):
		return nil, invalid("a step's name must be 1 to %d bytes of UTF-8", maxNameBytes)
	case start.CostUnits < 0 || start.CostUnits > worker.MaxCostUnits:
		return nil, invalid("the step %q must cost between 0 and %d", name, int64(worker.MaxCostUnits))
	case start.LimitGroup == "" && start.LimitGroupValue != "" || start.LimitGroup != "" && !isName(start.LimitGroup):
		return nil, invalid("the group of the step %q must be 1 to %d bytes of UTF-8", name, maxNameBytes)
	case len(start.LimitGroupValue) > maxNameBytes || !utf8.ValidString(start.LimitGroupValue):
		return nil, invalid("the value for the group of the step %q must be at most %d bytes of UTF-8", name, maxNameBytes)
	case retry.MaxAttempts < 0 || retry.InitialBackoff < 0 || retry.MaxBackoff < 0:
		return nil, invalid("nothing in the retry policy of the step %q may be negative", name)
	}
	plan.call, err = beginCall(ctx, steps.Escape(name), steps.Holds(start) || retry.MaxAttempts > 1)
	return plan, err
}

// runPlanned stores each try as a step of its own, and each pause as a wait. So a crash forgets neither.
func runPlanned[T any](ctx context.Context, plan *stepPlan, work func(context.Context) (T, error)) (T, error) {
	try := steps.Try{Key: plan.key, Start: &plan.start, Work: func(ctx context.Context, end *pb.StepEnd) error {
		result, err := work(ctx)
		if err != nil && breaksOff(ctx, err) {
			return err
		}
		setOutcome(end, result, err)
		return nil
	}}
	var keys []string
	for try.Number = 1; ; try.Number++ {
		stored, err := plan.scope.Run(ctx, try)
		if err != nil {
			return *new(T), typedMistake(err)
		}
		keys = append(keys, stored.Key)
		if failure := stored.GetError(); failure == nil || failure.Permanent || try.Number >= plan.retry.MaxAttempts {
			return outcomeAs[T](plan.scope, stored, keys)
		}
		pauseKey := stored.Key + "~pause"
		keys = append(keys, pauseKey)
		pause := &pb.StepWait_Backoff{Backoff: &pb.Delay{Duration: durationpb.New(plan.retry.pauseAfter(try.Number))}}
		if _, err := plan.scope.Wait(ctx, pauseKey, &pb.StepWait{Kind: pause}); err != nil {
			return *new(T), typedMistake(err)
		}
	}
}

// breaksOff tells whether an error says nothing of the step itself. Stored, it would be replayed for ever.
func breaksOff(ctx context.Context, err error) bool {
	var found verdict
	found.read(err)
	attempt := steps.ScopeOf(ctx).Attempt()
	return found.release != nil && !found.permanent || ctx.Err() != nil || attempt.Aborted() || len(failuresBehind(attempt, err)) > 0
}

func setOutcome(end *pb.StepEnd, result any, err error) {
	if err == nil {
		var encoded []byte
		switch encoded, err = codec.Encode(result); {
		case err != nil:
			err = invalid("the step's result is not JSON: %v", err)
		case len(encoded) > maxStepResultBytes:
			err = invalid("the step's result takes more than %d bytes: write it to an artifact and return the name", maxStepResultBytes)
		default:
			end.Outcome = &pb.StepEnd_OutputJson{OutputJson: string(encoded)}
			return
		}
		// Another try would be paid for, and end the same way.
		err = Permanent(err)
	}
	var found verdict
	found.read(err)
	if marked, ok := err.(permanentError); ok {
		err = marked.error
	}
	end.Outcome = &pb.StepEnd_Error{Error: &pb.StepError{
		Type: firstRunes(fmt.Sprintf("%T", err), 256), Message: firstRunes(sendable(withCauses(err)), 2000), Permanent: found.permanent || refused(err),
	}}
}

// refused tells of a wrong use of the SDK, or a refusal for the budget. Another try would end the same way.
func refused(err error) bool {
	var budget *BudgetError
	var call *Error
	return errors.As(err, &budget) || errors.As(err, &call) && call.Code == codes.InvalidArgument
}

// firstRunes cuts a text as the service would, so that the first attempt sees what a replay will.
func firstRunes(text string, count int) string { return fmt.Sprintf("%.*s", count, text) }
