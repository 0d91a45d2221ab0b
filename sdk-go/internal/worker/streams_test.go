package worker

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

func TestAFailedStreamsNewsAreSentAgainUnlessAcknowledged(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		first := s.last()
		first.lease(task("acked"), task("done"), task("running"))
		s.end("acked")
		first.holdAcks()
		first.lease(confirmed(task("asking")))
		s.end("done")
		s.handlers["running"].AddCost(3)
		s.pass(waitForResult)
		first.heard("cost:running=3 result:acked result:done start:asking")

		first.say(nil)
		s.is(len(s.fakes), 1)
		s.pass(100 * time.Millisecond)
		s.last().heard("beat:asking beat:running cost:running=3 result:done start:asking")
		s.begun("acked asking done running")
	})
}

func TestAClosingStreamIsReplacedAtOnceAndClosedWhenAcknowledged(t *testing.T) {
	for _, acknowledge := range []bool{true, false} {
		play(t, 8, "a", func(s *scene) {
			first := s.last()
			first.lease(task("a"), task("b"))
			s.pass(2 * time.Second)
			first.holdAcks()
			s.end("a")
			s.pass(maxResultWait)
			first.say(&pb.WorkResponse{Closing: true})
			s.last().heard("beat:b result:a")
			s.is([]any{first.closed, first.ctx.Err(), s.last().slots}, "[false <nil> 8]")
			if acknowledge {
				first.ackAll()
			} else {
				s.pass(closeWithin)
			}
			s.is([]any{first.closed, s.log.Len()}, "[true 0]")
		})
	}
}

func TestAStreamThatDoesNotAnswerIsGivenUpWithinHalfALease(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		leased := task("a")
		leased.Lease = durationpb.New(6 * time.Second)
		s.last().lease(leased)
		s.last().holdAcks()
		// The heartbeat goes at 2 s.
		s.pass(4800 * time.Millisecond)
		s.is(len(s.fakes), 1)
		s.pass(500 * time.Millisecond)
		s.is(s.fakes[0].ctx.Err(), context.Canceled)
		s.last().heard("beat:a")
	})
}

func TestAStreamThatIsHeardFromIsKept(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().holdAcks()
		for range 12 {
			s.pass(10 * time.Second)
			s.last().say(&pb.WorkResponse{})
		}
		s.is(len(s.fakes), 1)
	})
}

func TestTimeInWhichTheProcessStoodStillDoesNotCountAsSilence(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().lease(task("a"))
		s.last().holdAcks()
		s.pass(10 * time.Second)
		s.locked(func() { s.timer.Reset(time.Minute) })()
		s.pass(time.Minute + time.Second)
		s.is(len(s.fakes), 1)
	})
}

func TestAnOutageIsLoggedOnceAndTriesEveryAddress(t *testing.T) {
	play(t, 1, "a,b,c", func(s *scene) {
		s.is(len(s.fakes), 1)
		s.guarded(func() { s.refusing = true })
		s.last().say(nil)
		s.pass(time.Minute)
		tried := map[string]bool{}
		for _, each := range s.fakes {
			tried[each.address] = true
		}
		s.is([]any{len(tried), len(s.fakes) < 100, strings.Count(s.log.String(), "\n")}, "[3 true 1]")
	})
}

func TestATasksNewsGoOnItsOwnStreamUntilThatFails(t *testing.T) {
	play(t, 8, "a,b", func(s *scene) {
		one, other := s.fakes[0], s.fakes[1]
		s.is([]any{one.slots, other.slots, one.requests[0].Hello.StateCacheBytes}, []any{4, 4, 32 << 20})
		one.lease(task("a"))
		other.lease(task("b"), task("c"))
		s.end("b")
		one.heard("")
		other.heard("result:b")
		other.say(nil)
		one.heard("beat:c")
		s.is(one.slots, 8)
	})
}

func TestAHandlerHearsWhyItShouldStopAndHeartbeatsGoOnUntilItHas(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		timed, early := task("timed"), task("early")
		timed.Timeout, early.Timeout = durationpb.New(time.Second), durationpb.New(time.Second)
		s.last().lease(task("revoked"), timed, early)
		s.last().say(&pb.WorkResponse{StaleTokens: []string{"revoked", "unknown"}})
		s.is(context.Cause(s.handlers["revoked"].ctx), ErrLeaseLost)
		s.pass(990 * time.Millisecond)
		s.last().say(&pb.WorkResponse{StaleTokens: []string{"early"}})
		s.pass(10 * time.Second)
		s.is(context.Cause(s.handlers["timed"].ctx), context.DeadlineExceeded)
		s.is(context.Cause(s.handlers["early"].ctx), context.DeadlineExceeded)
		s.last().heard("beat:early beat:revoked beat:timed")
		s.end("revoked", "early")
		s.pass(10 * time.Second)
		s.last().heard("beat:timed result:early result:revoked")
	})
}

func TestSlowResultsWaitForCompanyAndRequestsAreBounded(t *testing.T) {
	play(t, 300, "a", func(s *scene) {
		f := s.last()
		f.lease(tasks("", 300)...)
		s.pass(500 * time.Millisecond)
		s.end("0")
		s.pass(4 * time.Millisecond)
		f.heard("")
		s.end("1")
		s.pass(time.Millisecond)
		s.is(len(f.requests[len(f.requests)-1].Results), 2)

		f.holdAcks()
		for token, each := range s.handlers {
			if size := map[string]int{"2": 7 << 20, "3": 3 << 20, "4": 3 << 20}[token]; token != "0" && token != "1" {
				each.results <- &pb.TaskResult{Outcome: &pb.TaskResult_OutputJson{OutputJson: strings.Repeat("x", size)}}
			}
		}
		s.pass(maxResultWait)
		f.say(nil)
		s.pass(100 * time.Millisecond)
		total := 0
		for _, request := range s.last().requests {
			total += len(request.Results)
			s.is(len(request.Results) <= 128 && (len(request.Results) == 1 || proto.Size(request) < 5<<20), true)
		}
		s.is(total, 298)
	})
}

func TestCostsArePacedAndOutliveTheResult(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f := s.last()
		f.lease(task("quick"), task("slow"))
		s.handlers["quick"].AddCost(0)
		s.end("quick")
		s.handlers["slow"].AddCost(1)
		s.pass(waitForResult)
		f.heard("cost:slow=1 result:quick=0")
		for range 9 {
			s.handlers["slow"].AddCost(1)
			s.pass(10 * time.Millisecond)
		}
		f.heard("")
		s.pass(10 * time.Millisecond)
		f.heard("cost:slow=10")

		s.handlers["quick"].AddCost(MaxCostUnits)
		s.handlers["quick"].AddCost(1)
		s.pass(waitForResult)
		f.heard("cost:quick=1000000000000")
		s.locked(func() { s.is(len(s.attempts), 1) })()
	})
}

func TestEachTaskGetsTheStateAsItsUpdateLeftIt(t *testing.T) {
	updated := func(token string, reset bool, pairs ...string) *pb.LeasedTask {
		leased := task(token)
		leased.RunId, leased.StateUpdate = "run", &pb.StateUpdate{Reset_: reset}
		for ; len(pairs) > 0; pairs = pairs[2:] {
			leased.StateUpdate.Members = append(leased.StateUpdate.Members, &pb.StateMember{KeyJson: `"` + pairs[0] + `"`, ValueJson: pairs[1]})
		}
		return leased
	}
	play(t, 1, "a", func(s *scene) {
		f := s.last()
		f.say(&pb.WorkResponse{
			Tasks: []*pb.LeasedTask{
				updated("first", true, "a", "1", "b", "2"), updated("released", false, "c", "3"),
				updated("same", false), updated("changed", false, "a", "4"), updated("anew", true, "z", "0"),
			},
			StaleTokens: []string{"released"}, ForgetRunIds: []string{"run"},
		})
		for _, each := range [][2]string{{"first", `{"a":1,"b":2}`}, {"same", `{"a":1,"b":2,"c":3}`}, {"changed", `{"a":4,"b":2,"c":3}`}, {"anew", `{"z":0}`}} {
			s.is(s.handlers[each[0]].task.StateJson, each[1])
			s.end(each[0])
		}
		f.lease(updated("unknown", false, "a", "5"))
		s.pass(100 * time.Millisecond)
		s.last().heard("release:unknown")
	})
}
