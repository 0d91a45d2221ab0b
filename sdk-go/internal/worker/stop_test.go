package worker

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "weir/sdk-go/gen/weir/v1"
)

func TestAStopHandsBackWhatHasNotBegunAndClosesOnceAllIsAcknowledged(t *testing.T) {
	play(t, 1, "a", func(s *scene) {
		f := s.last()
		f.lease(task("running"), task("waiting"))
		f.holdAcks()
		stopped := s.stop(time.Minute)
		f.lease(task("crossed"))
		s.end("running")
		f.heard("release:crossed release:waiting result:running")
		s.is([]any{f.slots, f.closed, len(stopped)}, "[0 false 0]")
		f.ackAll()
		s.is([]any{f.closed, len(stopped), <-stopped, len(s.fakes)}, "[true 1 <nil> 1]")
	})
}

func TestAnIdleWorkerWaitsForTasksThatAreOnTheirWay(t *testing.T) {
	play(t, 1, "a", func(s *scene) {
		s.last().holdAcks()
		stopped := s.stop(0)
		s.pass(time.Second)
		s.last().lease(task("crossed"))
		s.last().ackAll()
		s.last().heard("release:crossed")
		s.is(<-stopped, nil)
	})
}

func TestAHandlerThatOutlastsAStopGoesOnByTheUnaryCalls(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f, began := s.last(), time.Now()
		f.lease(task("a"))
		s.is([]any{<-s.stop(time.Second), time.Since(began), f.closed}, "[<nil> 2s true]")
		s.is(context.Cause(s.handlers["a"].ctx), ErrStopping)
		f.heard("abandon:a")
		s.pass(10 * time.Second)
		s.guarded(func() { s.refusing = true })
		s.handlers["a"].AddCost(2)
		s.pass(time.Second)
		s.end("a")
		s.guarded(func() { s.refusing = false })
		s.pass(time.Minute)
		s.handlers["a"].AddCost(1)
		s.pass(time.Second)
		s.is(s.unaries, "[beat:a beat:a cost:a=2 result:a=2 cost:a=3]")
	})
}

func TestTheResultOfAnAbandonedHandlerDoesNotOvertakeItsRelease(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f := s.last()
		f.lease(task("a"))
		f.holdAcks()
		stopped := s.stop(0)
		s.end("a")
		s.pass(100 * time.Millisecond)
		f.heard("abandon:a")
		s.is(s.unaries, "[]")
		f.ackAll()
		s.is([]any{<-stopped, s.unaries}, "[<nil> [result:a]]")
	})
}

func TestAStopDuringAnOutageSaysWhatWasNotReported(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().lease(task("a"))
		s.guarded(func() { s.refusing = true })
		s.last().say(nil)
		s.end("a")
		s.is(strings.Contains((<-s.stop(time.Second)).Error(), "1 tasks unreported"), true)
		s.guarded(func() { s.refusing = false })
		s.pass(5 * time.Second)
		s.is(s.unaries, "[result:a]")
	})
}

func TestClosingTheClientTellsTheHandlersToStop(t *testing.T) {
	play(t, 1, "a", func(s *scene) {
		s.last().lease(task("a"), task("b"))
		s.closeClient()
		s.pass(0)
		s.is(context.Cause(s.handlers["a"].ctx), ErrStopping)
		s.end("a")
		s.begun("a")
	})
}

func (f *fake) lastLoad() (load *pb.WorkerLoad) {
	for _, request := range f.requests {
		if request.Load != nil {
			load = request.Load
		}
	}
	return load
}

func TestHandlersThatIgnoreAStopAreReported(t *testing.T) {
	play(t, 2, "a", func(s *scene) {
		f := s.last()
		s.is(f.requests[0].Load.GetSlots(), 2)
		f.lease(task("a"))
		s.pass(time.Second)
		timed := task("b")
		timed.Timeout = durationpb.New(11 * time.Second)
		f.lease(timed)
		f.say(&pb.WorkResponse{StaleTokens: []string{"a"}})
		s.pass(11 * time.Second)
		load := f.lastLoad()
		s.is([]any{load.BusySlots, load.OverdueSlots, load.Stalled, load.LongestHandler}, "[2 1 false do-a]")
		s.is(strings.Count(s.log.String(), "handler=do-a run=run-a"), 1)

		s.pass(overdueAfter + 2*busyTick)
		s.is(f.lastLoad().Stalled, true)
		s.pass(time.Minute + time.Second)
		s.is([]int{strings.Count(s.log.String(), "level=ERROR"), strings.Count(s.log.String(), "stalled")}, "[6 2]")
		s.end("a")
		s.pass(busyTick)
		s.is(f.lastLoad().Stalled, false)
	})
}

func TestAWorkerStallsWhenNoSlotHasComeFreeForAMinute(t *testing.T) {
	play(t, 1, "a", func(s *scene) {
		s.pass(time.Hour)
		for _, token := range []string{"a", "b"} {
			s.last().lease(task(token))
			s.pass(50 * time.Second)
			s.end(token)
		}
		s.is(s.log.String(), "")
		s.last().lease(task("c"))
		s.pass(61 * time.Second)
		s.is([]any{s.last().lastLoad().Stalled, strings.Contains(s.log.String(), "handler=do-c run=run-c")}, "[true true]")
	})
}
