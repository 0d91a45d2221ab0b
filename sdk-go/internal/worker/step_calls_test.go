package worker

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	pb "weir/sdk-go/gen/weir/v1"
)

func (s *scene) CallStep(_ context.Context, request *pb.CallStepRequest, _ ...grpc.CallOption) (*pb.CallStepResponse, error) {
	return &pb.CallStepResponse{Reply: &pb.StepReply{Refusal: "unary"}}, s.called(&pb.WorkRequest{StepCalls: []*pb.StepCall{request.Call}})
}

// call has the handler of the task "a" end a step.
func (s *scene) call(key, output string) <-chan *pb.StepReply {
	replied := make(chan *pb.StepReply, 1)
	end := &pb.StepEnd{Outcome: &pb.StepEnd_OutputJson{OutputJson: output}}
	go func() { replied <- s.handlers["a"].EndStep(key, end, nil, time.Second) }()
	synctest.Wait()
	return replied
}

func TestACallIsSentOnEachNewStreamUntilItHasItsReply(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		first := s.last()
		first.lease(task("a"))
		one, two := s.call("one", ""), s.call("two", "")
		s.pass(time.Second)
		first.heard("call:one call:two")
		first.say(&pb.WorkResponse{StepReplies: []*pb.StepReply{{Id: 1}, {Id: 1}}, Closing: true})
		s.last().say(&pb.WorkResponse{})
		s.last().heard("beat:a call:two")
		s.is([]int{len(one), len(two)}, "[1 0]")
		s.end("a")
		s.is([]any{<-two == nil, len(s.stepCalls)}, "[true 0]")
	})
}

func TestLargeCallsDoNotShareARequest(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f := s.last()
		f.lease(task("a"))
		for _, key := range []string{"x", "y", "z"} {
			s.call(key, strings.Repeat("1", 3<<20))
		}
		s.pass(time.Second)
		f.heard("call:x call:y call:z")
		for _, request := range f.requests {
			s.is(len(request.StepCalls) <= 1, true)
		}
	})
}

func TestACallThatOutlastsAStopGoesByTheUnaryCall(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().lease(task("a"))
		before := s.call("before", "")
		s.is(<-s.stop(time.Second), nil)
		s.is([]string{(<-before).Refusal, (<-s.call("after", "")).Refusal}, "[unary unary]")
	})
}
