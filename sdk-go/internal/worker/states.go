package worker

import (
	"fmt"
	"slices"
	"strings"

	pb "weir/sdk-go/gen/weir/v1"
)

// states has the state of each run that one stream has been sent, so that it need send only what changes.
type states map[string]*keptState

type keptState struct {
	current *snapshot
	// places has the index of each member by its key.
	places map[string]int
}

// snapshot is a state as one task has it. It never changes, so the tasks of a for-each share one.
type snapshot struct{ members []*pb.StateMember }

// update returns the state of each of the response's tasks that has a state_update, and can be given one.
func (s states) update(response *pb.WorkResponse) (snapshots []*snapshot, err error) {
	snapshots = make([]*snapshot, len(response.Tasks))
	for index, task := range response.Tasks {
		update := task.StateUpdate
		if update.GetReset_() {
			s[task.RunId] = &keptState{&snapshot{}, map[string]int{}}
		}
		if kept := s[task.RunId]; update != nil && kept != nil {
			snapshots[index] = kept.apply(update.Members)
		} else if update != nil {
			// A handler must never get a part of a state for the whole. A new stream begins afresh.
			err = fmt.Errorf("the service sent changes to the state of run %s, which the worker does not have", task.RunId)
		}
	}
	for _, runID := range response.ForgetRunIds {
		delete(s, runID)
	}
	return snapshots, err
}

func (k *keptState) apply(changes []*pb.StateMember) *snapshot {
	if len(changes) == 0 {
		return k.current
	}
	members := slices.Clone(k.current.members)
	for _, member := range changes {
		if place, ok := k.places[member.KeyJson]; ok {
			members[place] = member
		} else {
			k.places[member.KeyJson], members = len(members), append(members, member)
		}
	}
	k.current = &snapshot{members}
	return k.current
}

func (s *snapshot) text() string {
	size := 2
	for _, member := range s.members {
		size += len(member.KeyJson) + len(member.ValueJson) + 2
	}
	var text strings.Builder
	text.Grow(size)
	text.WriteByte('{')
	for index, member := range s.members {
		if index > 0 {
			text.WriteByte(',')
		}
		text.WriteString(member.KeyJson)
		text.WriteByte(':')
		text.WriteString(member.ValueJson)
	}
	text.WriteByte('}')
	return text.String()
}
