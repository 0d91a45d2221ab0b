package flow

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// Do runs one task of a handler, and merges its output into the state.
func Do(handler weir.Handler, options ...DoOption) Part {
	d := gather(options)
	return d.step(&pb.Step{Kind: &pb.Step_Task{Task: d.task(handler)}}, func(s *state, _ string) { s.run(handler) })
}

// Parallel runs each of its Task options at once on the same state, and merges their outputs in the order listed.
func Parallel(options ...ParallelOption) Part {
	d := gather(options)
	if len(d.tasks) == 0 {
		d.fail("Parallel needs a Task")
	}
	return d.step(&pb.Step{Kind: &pb.Step_Parallel{Parallel: &pb.Parallel{Tasks: d.tasks}}}, func(s *state, _ string) { s.run(d.handlers...) })
}

// Task is one task of a parallel step.
func Task(handler weir.Handler, options ...TaskOption) ParallelOption {
	return option(func(d *draft) {
		d.tasks, d.handlers = append(d.tasks, d.innerTask(handler, options)), append(d.handlers, handler)
	})
}

// Compensation undoes what the step did or may have done, if the run is cancelled.
func Compensation(handler weir.Handler, options ...TaskOption) OnSteps {
	return option(func(d *draft) { d.compensation = d.innerTask(handler, options) })
}

// Queue is that of a task. On the workflow, it is that of every task that names none.
func Queue(queue string) OnTasksOrWorkflow {
	return option(func(d *draft) { d.queue = queue })
}

// MaxAttempts counts the first attempt.
func MaxAttempts(count int) OnTasksOrWorkflow {
	return option(func(d *draft) { made(&d.retry).MaxAttempts = new(d.count("MaxAttempts", count, 1)) })
}

// InitialBackoff is the pause after the first failed attempt. It doubles after each further one.
func InitialBackoff(pause time.Duration) OnTasksOrWorkflow {
	return option(func(d *draft) { made(&d.retry).InitialBackoff = durationpb.New(pause) })
}

// MaxBackoff is the longest pause between attempts.
func MaxBackoff(pause time.Duration) OnTasksOrWorkflow {
	return option(func(d *draft) { made(&d.retry).MaxBackoff = durationpb.New(pause) })
}

// CostUnits replaces the handler's cost. It is the only way to make a task cost 0.
func CostUnits(units int64) OnTasks {
	return option(func(d *draft) { d.costUnits = new(units) })
}

// Lease is how long an attempt outlives its last heartbeat.
func Lease(lease time.Duration) OnTasks {
	return option(func(d *draft) { d.lease = durationpb.New(lease) })
}

// LimitGroup puts the task under the shared limit of this name.
func LimitGroup(name string) OnTasks {
	return option(func(d *draft) { d.limitGroup = name })
}

// LimitGroupKey names a key of the state. The group's limit then applies to each of its values apart.
func LimitGroupKey(key string) OnTasks {
	return option(func(d *draft) { d.limitGroupKey = key })
}

// NextSteps are those that the output's "_next_step" may name.
func NextSteps(steps ...string) DoOption {
	return option(func(d *draft) { d.nextSteps = append(d.nextSteps, steps...) })
}

func (d *draft) task(handler weir.Handler) *pb.Task {
	// A variable that is set in init or main is still empty while a package's other variables are made.
	if handler.Name == "" {
		d.fail("its handler has no name")
	}
	if handler.Types() != (weir.HandlerTypes{}) {
		d.uses = append(d.uses, weir.HandlerUse{Handler: handler, Queue: d.queue})
	}
	return &pb.Task{
		Handler: handler.Name, CostUnits: d.costUnits, Queue: d.queue, Retry: d.retry, Timeout: d.timeout, Lease: d.lease,
		NextSteps: d.nextSteps, LimitGroup: d.limitGroup, LimitGroupKey: d.limitGroupKey,
	}
}

// innerTask is for a task that is no step of its own, and has options apart from its step's.
func (d *draft) innerTask(handler weir.Handler, options []TaskOption) *pb.Task {
	inner := gather(options)
	task := inner.task(handler)
	d.uses, d.err = append(d.uses, inner.uses...), cmp.Or(d.err, inner.err)
	return task
}
