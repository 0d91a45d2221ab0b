package weir

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	pb "weir/sdk-go/gen/weir/v1"
)

func suspendedOn(t *testing.T, s *stage, keys string) {
	t.Helper()
	equal(t, fmt.Sprint(s.result.GetSuspend().GetKeys()), keys)
}

func TestASuspendedHandlerSeesNoErrorAndItsDeferredCallsAreInert(t *testing.T) {
	var memory weak.Pointer[[1 << 20]byte]
	staged(t, func(ctx context.Context, s *stage, task *Task) error {
		held := new([1 << 20]byte)
		memory = weak.Make(held)
		defer func() {
			s.note(recover(), " ", context.Cause(ctx) == ErrSuspended, " ", len(held))
			runtime.KeepAlive(held)
		}()
		defer func() { s.note(RunStep(context.WithoutCancel(ctx), "late", giving(1, 0))) }()
		defer func() { s.note(StartStep(ctx, "late", giving(1, 0)).Wait()) }()
		defer func() { s.note(Sleep(ctx, time.Second)) }()
		defer func() { s.note(task.Artifacts().Write(ctx, "late", "", nil)) }()
		defer func() { s.note(task.Artifacts().Open(ctx, "late")) }()
		defer func() {
			task.ReportCost(5)
			ReportCost(ctx, 5)
			_ = WriteChunk(ctx, "late")
		}()
		s.note(WaitForSignal[State](ctx, "go"))
		return nil
	}, func(t *testing.T, s *stage) {
		s.pass(time.Minute)
		suspendedOn(t, s, "[signal:go]")
		equal(t, s.notes(), "<nil> true 1048576")
		equal(t, fmt.Sprint(len(s.calls), s.costs, s.result.CostUnits, s.result.Interrupted), "2 [] <nil> false")
		runtime.GC()
		equal(t, memory.Value(), nil)
	})
}

func TestWhatFollowsAGroupOfSuspendedGoroutinesIsIgnored(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		defer s.note("ended")
		s.note(RunStep(ctx, "tool", func(ctx context.Context) (int, error) {
			var group sync.WaitGroup
			for _, name := range []string{"a", "b"} {
				group.Go(func() { s.note(WaitForSignal[State](ctx, name)) })
			}
			group.Wait()
			s.note(ctx.Err())
			return 0, nil
		}))
		return errors.New("no results")
	}, func(t *testing.T, s *stage) {
		suspendedOn(t, s, "[tool/signal:a tool/signal:b]")
		equal(t, s.notes()+s.ends(), "context canceled; ended")
	})
}

func TestAHandlerIsSuspendedOnlyOnceItsRunningStepsAreStored(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		waiting := StartStep(ctx, "wait", func(ctx context.Context) (any, error) { return nil, Sleep(ctx, time.Hour) })
		s.note(RunStep(ctx, "slow", giving(1, 2*time.Second)))
		s.note(waiting.Wait())
		return nil
	}, func(t *testing.T, s *stage) {
		suspendedOn(t, s, "[wait/sleep:]")
		equal(t, s.notes()+" "+s.ends(), "1 <nil> slow=1$0/0")
	})
}

func TestAHandlerThatIsLeftBlockedGivesUpItsSlotAndIsLogged(t *testing.T) {
	var errs chan error
	staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
		errs = make(chan error)
		go func() { errs <- Sleep(ctx, time.Hour) }()
		return <-errs
	}, func(t *testing.T, s *stage) {
		suspendedOn(t, s, "[sleep:]")
		s.pass(5 * time.Second)
		contains(t, s.notes(), "a suspended handler has not ended")
		errs <- nil
	})
}

func TestAWaitThatItsHandlerLeavesBehindReturns(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		go func() { s.note(errors.Is(Sleep(context.WithoutCancel(ctx), time.Hour), context.Canceled)) }()
		return errorOf(RunStep(ctx, "first", giving(1, time.Second)))
	}, func(t *testing.T, s *stage) {
		equal(t, s.result.GetOutputJson()+s.notes(), "{}true")
	})
}

func TestALostLeaseEndsAWaitWithItsCause(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		s.guarded(func() {
			s.answer = func(call *pb.StepCall, _ *pb.StepReply) *pb.StepReply {
				return &pb.StepReply{Id: call.Id, State: pb.StepState_STEP_STATE_STALE}
			}
		})
		err := Sleep(ctx, time.Hour)
		s.note(errors.Is(err, ErrLeaseLost), errors.Is(err, context.Canceled))
		return err
	}, func(t *testing.T, s *stage) {
		equal(t, fmt.Sprint(s.notes(), " ", s.result.Interrupted), "true true true")
	})
}

func TestAStopHandsOverOnceEveryRunningStepIsStored(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		StartStep(ctx, "slow", func(ctx context.Context) (int, error) {
			time.Sleep(6 * time.Second)
			return RunStep(ctx, "inner", giving(2, 0))
		})
		var group sync.WaitGroup
		group.Go(func() {
			s.note(RunStep(ctx, "a", giving(1, 4*time.Second)))
			s.note(RunStep(ctx, "b", giving(1, 0)))
		})
		group.Wait()
		s.note(context.Cause(ctx) == ErrSuspended)
		return nil
	}, func(t *testing.T, s *stage) {
		equal(t, s.Stop(t.Context()), nil)
		s.pass(time.Second)
		equal(t, s.ends(), "a=1$0/0 slow/inner=2$0/0 slow=2$0/0")
		equal(t, fmt.Sprint(s.result.GetReleaseAfter() != nil, s.result.Interrupted), "true false")
		equal(t, s.notes(), "1 <nil>; true")
	})
}
