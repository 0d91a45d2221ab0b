package steps

import (
	"context"
	"time"
)

// A cost waits this long for its step's end. Sent ahead, it could fail the run before the result that it paid for is stored.
const withholdCostFor = 100 * time.Millisecond

// Scope is a handler, or one try of a step's function. A context carries it.
type Scope struct {
	attempt *Attempt
	// step is nil for the handler.
	step *openStep
	// key is that of the step's first try. So a later try finds the steps that an earlier one has stored inside.
	key string
	try int
	// holds is set if it or a step around it has a reservation or a permit.
	holds    bool
	reserved int64

	// The attempt's mutex guards these.
	names    map[string]uses
	reported *int64
	// withheld is what it has reported beyond its reservation, and the worker has not been told of.
	withheld int64
	ended    bool
}

type scopeKey struct{}

// ScopeOf returns nil for a context that does not come from a handler's.
func ScopeOf(ctx context.Context) *Scope {
	scope, _ := ctx.Value(scopeKey{}).(*Scope)
	return scope
}

func (s *Scope) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// Attempt is the one that the scope belongs to.
func (s *Scope) Attempt() *Attempt { return s.attempt }

// Step returns the id and the try of the step, or zeros outside any.
func (s *Scope) Step() (id string, try int) {
	if s.step == nil {
		return "", 0
	}
	return s.attempt.taskID + "-" + Digest(s.key), s.try
}

// ReportCost counts for the step, if that is still running.
func (s *Scope) ReportCost(units int64) {
	a := s.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.step == nil || s.ended {
		a.addCost(units)
		return
	}
	// A reservation is charged in any case if the attempt is lost, so only what passes it is news.
	before := max(s.cost(), s.reserved)
	if s.reported == nil {
		s.reported = new(int64)
	}
	if *s.reported += units; *s.reported > before {
		if s.withheld == 0 {
			time.AfterFunc(withholdCostFor, s.sendWithheld)
		}
		s.withheld += *s.reported - before
	}
}

func (s *Scope) sendWithheld() {
	s.attempt.mu.Lock()
	defer s.attempt.mu.Unlock()
	if s.withheld > 0 {
		s.attempt.addCost(s.withheld)
		s.withheld = 0
	}
}

func (s *Scope) cost() int64 {
	if s.reported == nil {
		return s.reserved
	}
	return *s.reported
}

// ReportCost counts for no step.
func (a *Attempt) ReportCost(units int64) { a.root.ReportCost(units) }

// A replay will reach the same deferred call again, and report the cost then.
func (a *Attempt) addCost(units int64) {
	if !a.inert() {
		a.host.AddCost(units)
	}
}

// CostUnitsLeft is as of the last reply, and nil without a cost limit.
func (a *Attempt) CostUnitsLeft() *int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.costUnitsLeft
}

// Write adds a chunk to the run's stream.
func (s *Scope) Write(chunkJSON string) error {
	a := s.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.phase == ended:
		return nil
	// What a step wrote after its end could not be retracted with it.
	case s.ended:
		return misuse("a step cannot write to the stream once it has returned")
	case s.step == nil:
		return a.chunks.add("", chunkJSON)
	}
	return a.chunks.add(s.step.key, chunkJSON)
}
