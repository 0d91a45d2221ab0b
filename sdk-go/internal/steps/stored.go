package steps

import (
	"sync"

	pb "weir/sdk-go/gen/weir/v1"
)

// storedSteps are those of earlier attempts. They have a mutex of their own, which is held while they are fetched.
type storedSteps struct {
	mu       sync.Mutex
	unlisted bool
	byKey    map[string]*pb.StoredStep
}

// takeStored returns nil for a step that has yet to run. It lets go of the step, since no key is asked for twice.
func (a *Attempt) takeStored(key string) (*pb.StoredStep, error) {
	s := &a.stored
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlisted {
		all, err := a.listStored()
		if err != nil {
			return nil, err
		}
		s.byKey, s.unlisted = all, false
	}
	stored := s.byKey[key]
	delete(s.byKey, key)
	return stored, nil
}

func (a *Attempt) listStored() (map[string]*pb.StoredStep, error) {
	all := map[string]*pb.StoredStep{}
	for afterKey := ""; ; {
		page, err := a.host.ListSteps(a.ctx, afterKey)
		if page.GetStale() {
			a.host.Stale()
		}
		if page.GetStale() || a.ctx.Err() != nil {
			return nil, a.whyStopped(a.ctx)
		}
		if err != nil {
			return nil, err
		}
		for _, step := range page.Steps {
			all[step.Key], afterKey = step, step.Key
		}
		if !page.More {
			return all, nil
		}
	}
}
