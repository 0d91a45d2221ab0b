package flow

import (
	"cmp"
	"fmt"
	"math"

	"google.golang.org/protobuf/types/known/durationpb"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// draft is what the options of one step, one task or one workflow have set. Each reads the fields that it takes.
type draft struct {
	err  error
	uses []weir.HandlerUse

	steps               []step
	version             string
	budget              *pb.Budget
	priority            int32
	compensateOnFailure bool

	name, when, onTimeout, resultKey string
	compensation                     *pb.Task
	timeout                          *durationpb.Duration
	mode                             pb.WaitMode
	quorum                           int32

	queue, limitGroup, limitGroupKey string
	costUnits                        *int64
	retry                            *pb.RetryPolicy
	lease                            *durationpb.Duration
	nextSteps                        []string

	maxConcurrency, maxFailures int32
	discardOutputs              bool
	tasks                       []*pb.Task
	handlers                    []weir.Handler

	group, payloadKey, inputKey          string
	childKey                             *pb.ChildKey
	inheritState, byKey, cancelRemaining bool

	filter           *pb.SignalFilter
	prompt, onReject string
	cases            []*pb.BranchCase
	defaultStep      string
}

func gather[Option setting](options []Option) *draft {
	d := &draft{}
	for _, each := range options {
		if any(each) == nil {
			d.fail("a step or an option is nil")
		} else {
			each.apply(d)
		}
	}
	return d
}

// fail keeps the first error, which New returns.
func (d *draft) fail(format string, args ...any) { d.err = cmp.Or(d.err, fmt.Errorf(format, args...)) }

func (d *draft) count(what string, value, least int) int32 {
	if value < least || value > math.MaxInt32 {
		d.fail("%s must be from %d to %d, not %d", what, least, math.MaxInt32, value)
	}
	return int32(value)
}

// made returns the message that a field points to, making it first if need be.
func made[Message any](field **Message) *Message {
	if *field == nil {
		*field = new(Message)
	}
	return *field
}
