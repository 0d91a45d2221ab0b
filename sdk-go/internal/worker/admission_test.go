package worker

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	pb "weir/sdk-go/gen/weir/v1"
)

func TestTheWindowDoublesWhileHalfIsInUse(t *testing.T) {
	play(t, 20, "a", func(s *scene) {
		f := s.last()
		f.lease(tasks("a", 3)...)
		s.pass(time.Second)
		s.is(f.slots, 8)
		f.lease(task("b"))
		s.pass(time.Second)
		s.is(f.slots, 16)
		f.lease(tasks("c", 4)...)
		s.is(f.slots, 20)
	})
}

func TestLateTimersShrinkTheWindowUntilTheyAreOnTimeAgain(t *testing.T) {
	play(t, 256, "a", func(s *scene) {
		f := s.last()
		f.lease(tasks("a", 3)...)
		s.locked(func() { s.timer.Reset(busyTick + lateAfter) })()
		s.pass(busyTick + lateAfter + calmFor/2)
		s.is(f.slots, 3)
		s.pass(time.Second)
		s.is(f.slots, 12)
	})
}

func TestTasksBeyondTheConcurrencyWaitForASecond(t *testing.T) {
	play(t, 1, "a", func(s *scene) {
		s.last().lease(task("a"), task("b"), task("c"))
		s.begun("a")
		s.end("a")
		s.begun("a b")
		s.pass(releaseAfter + busyTick)
		s.last().heard("release:c result:a")
	})
}

func TestAFullStreamGetsRoomFromAnotherAndGivesItBack(t *testing.T) {
	play(t, 4, "a,b", func(s *scene) {
		one, other := s.fakes[0], s.fakes[1]
		one.lease(task("a"), task("b"))
		s.is([]int32{one.slots, other.slots}, "[3 1]")
		one.lease(task("c"))
		s.is([]int32{one.slots, other.slots}, "[4 0]")
		s.end("a", "b", "c")
		s.pass(time.Second)
		s.is([]int32{one.slots, other.slots}, "[2 2]")
	})
}

func TestSharesAddUpToTheWindow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		size, held, total := random.IntN(20), make([]int, 1+random.IntN(4)), 0
		for index := range held {
			held[index] = random.IntN(8)
			total += held[index]
		}
		sum, rooms := 0, shares(size, held)
		for index := range rooms {
			sum, rooms[index] = sum+rooms[index], rooms[index]-held[index]
		}
		if sum != size || total <= size && (slices.Min(rooms) < 0 || slices.Max(rooms)-slices.Min(rooms) > 1) {
			t.Fatal(size, held, rooms)
		}
	}
}

func TestStartsAreConfirmedOneAtATimeAtFirst(t *testing.T) {
	play(t, 256, "a", func(s *scene) {
		f := s.last()
		f.holdAcks()
		for _, token := range []string{"stale", "1", "2", "3", "4", "5", "6", "7", "8", "x", "y", "z"} {
			f.lease(confirmed(task(token)))
		}
		f.heard("start:stale")
		s.pass(2 * time.Second)
		s.is([]any{len(s.handlers), f.slots >= 8}, "[0 true]")
		f.say(&pb.WorkResponse{StaleTokens: []string{"stale"}, AckedIds: []int64{1, 2}})
		f.heard("release:stale start:1")
		for range 7 {
			f.ackAll()
		}
		f.heard("start:2 start:3 start:4 start:5 start:6 start:7 start:8")
		f.ackAll()
		f.heard("start:x start:y")
		s.begun("1 2 3 4 5 6 7 8")
	})
}

func TestASuspectWaitsForItsOwnLimitAndThatOfTheOthers(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f := s.last()
		f.lease(suspect("a", 2, false), suspect("strict", 1, false), suspect("b", 3, false), suspect("c", 3, false), task("plain"))
		s.pass(11 * time.Second)
		s.begun("a b plain")
		f.heard("beat:a beat:b beat:c beat:plain beat:strict start:a start:b")
		s.end("a")
		s.begun("a b c plain")
		s.end("b", "c")
		f.lease(suspect("d", 3, false))
		s.begun("a b c plain strict")
	})
}

func TestASuspectThatMustBeAloneHasTheWorkerToItself(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		f := s.last()
		f.lease(task("running"))
		f.lease(task("before"), suspect("alone", 1, true), suspect("second", 1, true))
		f.heard("release:before release:second")
		s.is(f.slots, 0)
		s.end("running")
		f.lease(task("after"))
		f.heard("release:after result:running start:alone")
		s.pass(time.Second)
		s.begun("alone running")
		s.is(f.slots, 0)
		s.end("alone")
		s.is(f.slots, 8)
	})
}

func TestASuspectThatMustBeAloneReleasesATaskThatIsBeingConfirmed(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().holdAcks()
		s.last().lease(confirmed(task("asking")))
		s.last().lease(suspect("alone", 1, true))
		s.last().ackAll()
		s.last().heard("release:asking start:alone start:asking")
		s.begun("alone")
	})
}

func TestASuspectWaitsToBeAloneForFiveMinutesAtMost(t *testing.T) {
	play(t, 8, "a", func(s *scene) {
		s.last().lease(task("hangs"))
		s.last().lease(suspect("alone", 1, true))
		s.pass(maxWaitToBeAlone - time.Second)
		s.begun("hangs")
		s.pass(2 * time.Second)
		s.begun("alone hangs")
	})
}
