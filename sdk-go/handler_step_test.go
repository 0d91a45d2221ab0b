package weir

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "weir/sdk-go/gen/weir/v1"
)

func TestStartedStepsTakeTheirKeysInOrderAndOutlastTheirHandler(t *testing.T) {
	staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
		for n := range 3 {
			StartStep(ctx, "tool", giving(n, time.Duration(3-n)*time.Millisecond))
		}
		time.Sleep(time.Microsecond)
		return errors.New("early")
	}, func(t *testing.T, s *stage) {
		equal(t, s.ends(), "tool#3=2$0/0 tool#2=1$0/0 tool=0$0/0")
		equal(t, s.result.GetError().GetMessage(), "early")
	})
}

func TestGoroutinesThatShareANameFailForGood(t *testing.T) {
	staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
		go RunStep(ctx, "tool", giving(1, time.Second))
		time.Sleep(time.Millisecond)
		return errorOf(RunStep(ctx, "tool", giving(2, 0)))
	}, func(t *testing.T, s *stage) {
		contains(t, s.result.GetError().GetMessage(), `two goroutines use the name "tool"`)
		equal(t, fmt.Sprint(s.result.GetError().GetPermanent(), " ", s.ends()), "true tool=1$0/0")
	})
}

func TestManyGoroutinesKeepTheirChunksInOrderAndAheadOfTheirEnds(t *testing.T) {
	staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
		var group sync.WaitGroup
		for n := range 50 {
			group.Go(func() {
				must(RunStep(ctx, fmt.Sprint(n), func(ctx context.Context) (_ any, err error) {
					for chunk := 0; chunk < 20 && err == nil; chunk++ {
						time.Sleep(10 * time.Millisecond)
						err = WriteChunk(ctx, chunk)
					}
					return nil, err
				}, CostUnits(2)))
			})
		}
		group.Wait()
		return nil
	}, func(t *testing.T, s *stage) {
		counts, offset, writes := map[string]int{}, int64(0), 0
		for _, call := range s.calls {
			if call.GetEnd() != nil {
				equal(t, counts[call.Key], 20)
			}
			if write := call.GetWrite(); write != nil {
				equal(t, write.Offset, offset)
				writes++
			}
			for _, group := range call.GetWrite().GetGroups() {
				for _, chunk := range group.ChunksJson {
					equal(t, chunk, fmt.Sprint(counts[group.Key]))
					counts[group.Key]++
					offset++
				}
			}
		}
		equal(t, fmt.Sprint(offset, writes < 10, s.result.GetCostUnits()), "1000 true 100")
	})
}

func TestARefusedChunkFailsTheAttempt(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		s.guarded(func() {
			s.answer = func(call *pb.StepCall, _ *pb.StepReply) *pb.StepReply {
				return &pb.StepReply{Id: call.Id, State: pb.StepState_STEP_STATE_REFUSED, Refusal: "full"}
			}
		})
		return WriteChunk(ctx, 1)
	}, func(t *testing.T, s *stage) {
		equal(t, s.result.GetError().GetMessage(), "a write to the stream was refused: full")
	})
}

func TestOnlyWhatPassesAReservationIsSentBeforeTheStepEnds(t *testing.T) {
	staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
		return errorOf(RunStep(ctx, "model", func(ctx context.Context) (int, error) {
			for range 2 {
				ReportCost(ctx, 70)
				time.Sleep(time.Second)
			}
			return 1, nil
		}, CostUnits(100)))
	}, func(t *testing.T, s *stage) {
		equal(t, fmt.Sprint(s.costs, " ", s.ends(), " ", s.result.GetCostUnits()), "[40] model=1$140/140 140")
	})
}

func TestAStepThatIsBrokenOffIsChargedAndStoresNothing(t *testing.T) {
	for name, end := range map[string]func(cancel func()) error{
		"panic":   func(func()) error { panic("boom") },
		"release": func(func()) error { return Release(0) },
		"cancel":  func(cancel func()) error { cancel(); return errors.New("cut short") },
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				work := func(context.Context) (int, error) { return 0, end(cancel) }
				return errorOf(StartStep(ctx, "s", work, CostUnits(3), Retry(RetryPolicy{})).Wait())
			}, func(t *testing.T, s *stage) {
				equal(t, fmt.Sprint(s.ends(), " ", s.result != nil, s.result.GetOutputJson()), "s=$3/3 true")
			})
		})
	}
}

func TestAReservationThatComesAfterItsCallerHasGoneIsGivenBack(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		s.guarded(func() {
			s.answer = func(_ *pb.StepCall, reply *pb.StepReply) *pb.StepReply {
				time.AfterFunc(time.Second, func() { s.responses <- &pb.WorkResponse{StepReplies: []*pb.StepReply{reply}} })
				return nil
			}
		})
		short, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		s.note(RunStep(short, "s", giving(1, 0), CostUnits(3)))
		time.Sleep(2 * time.Second)
		return nil
	}, func(t *testing.T, s *stage) {
		equal(t, s.notes()+" "+s.ends(), "0 context deadline exceeded s=$0/0")
	})
}

func TestUncaughtKeysAreThoseThatTheErrorWrapsOrElseTheLatest(t *testing.T) {
	for expected, pass := range map[string]func(a, b error) error{
		"[a]":   func(a, _ error) error { return fmt.Errorf("wrapped: %w", a) },
		"[a b]": func(a, b error) error { return errors.Join(a, b) },
		"[b]":   func(error, error) error { return errors.New("of its own") },
	} {
		staged(t, func(ctx context.Context, _ *stage, _ *Task) error {
			return pass(errorOf(RunStep(ctx, "a", failing(errors.New("no")))), errorOf(RunStep(ctx, "b", failing(errors.New("no")))))
		}, func(t *testing.T, s *stage) {
			equal(t, fmt.Sprint(s.result.GetError().GetUncaughtKeys()), expected)
		})
	}
}

func TestTheFirstAttemptSeesWhatAReplayWill(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		cause := errors.New("no")
		failed, _ := errors.AsType[*StepError](errorOf(RunStep(ctx, "a", failing(Permanent(cause)))))
		s.note(errors.Is(failed, cause), failed.Permanent, " ", failed.Type)
		s.note(fmt.Sprintf("%T", must(RunStep(ctx, "b", giving[any](1, 0)))))
		for _, result := range []any{math.NaN(), strings.Repeat("x", maxStepResultBytes)} {
			failed, _ = errors.AsType[*StepError](errorOf(RunStep(ctx, "c", giving(result, 0), Retry(RetryPolicy{}))))
			s.note(failed.Step, " ", failed.Permanent)
		}
		return nil
	}, func(t *testing.T, s *stage) {
		equal(t, s.notes(), "false true *errors.errorString; json.Number; c true; c#2 true")
	})
}

func TestMistakesAreRefusedBeforeAnythingIsSent(t *testing.T) {
	staged(t, func(ctx context.Context, s *stage, _ *Task) error {
		var ended context.Context
		must(RunStep(ctx, "outer", func(inner context.Context) (any, error) { ended = inner; return nil, nil }))
		for index, err := range []error{
			errorOf(RunStep(context.Background(), "s", giving(1, 0))),
			errorOf(RunStep(ended, "s", giving(1, 0))),
			errorOf(RunStep(ctx, "\xff", giving(1, 0))),
			errorOf(RunStep(ctx, "s", giving(1, 0), CostUnits(-1))),
			errorOf(RunStep(ctx, "s", giving(1, 0), LimitGroup("", "value"))),
			errorOf(RunStep(ctx, "s", giving(1, 0), LimitGroup("group", "\xff"))),
			errorOf(StartStep(ctx, "s", giving(1, 0), Retry(RetryPolicy{MaxAttempts: -1})).Wait()),
			errorOf(Ask[State](ctx, "gate", "\xff")),
			errorOf(RunWorkflow[State](ctx, nil, nil)),
			errorOf(RunWorkflow[State](ctx, Ref{Name: "child"}, State{"text": strings.Repeat("x", maxWaitBytes)})),
			Sleep(ctx, time.Second, Timeout(time.Second)),
			WriteChunk(ended, 1),
			WriteChunk(ctx, strings.Repeat("x", 256<<10)),
			errorOf((&Task{}).Artifacts().Read(ctx, "name")),
		} {
			if status.Code(err) != codes.InvalidArgument {
				s.note(index, err)
			}
		}
		return nil
	}, func(t *testing.T, s *stage) {
		equal(t, fmt.Sprint(s.notes(), len(s.calls), s.result.GetOutputJson()), "1{}")
	})
}

func TestAPauseDoublesUpToItsBound(t *testing.T) {
	policy := RetryPolicy{InitialBackoff: time.Second, MaxBackoff: time.Minute}
	for try, longest := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 7: time.Minute, 500: time.Minute} {
		pause := policy.pauseAfter(try)
		equal(t, pause >= longest/2 && pause <= longest, true)
	}
}
