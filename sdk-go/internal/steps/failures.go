package steps

import "slices"

// Failure is a failed step that a handler has been told of.
type Failure struct {
	attempt *Attempt
	// keys are those of every try, and of the pauses between them.
	keys      []string
	byService bool
}

// Failed notes a failure that the handler is about to get.
func (a *Attempt) Failed(keys []string, byService bool) *Failure {
	a.mu.Lock()
	defer a.mu.Unlock()
	failure := &Failure{a, keys, byService}
	a.sinceLastStep = append(a.sinceLastStep, failure)
	return failure
}

// Owns is false for the failure of another attempt, which a handler may have kept or shared.
func (a *Attempt) Owns(failure *Failure) bool { return failure != nil && failure.attempt == a }

// UncaughtKeys takes the failures that the handler's error wraps. A framework may return an error of its own that wraps
// none, and those that no step has followed are then to blame.
func (a *Attempt) UncaughtKeys(wrapped []*Failure) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(wrapped) == 0 {
		wrapped = a.sinceLastStep
	}
	// The last key decides whether the run fails as the service failed the step.
	var own, services []string
	for _, failure := range wrapped {
		if failure.byService {
			services = append(services, failure.keys...)
		} else {
			own = append(own, failure.keys...)
		}
	}
	return slices.Concat(own, services)
}
