package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// action has the fields of every kind together.
type action struct {
	Do, Name, Message, Workflow, Text, Kind, Prompt string
	LimitGroup, LimitGroupValue                     string
	Body                                            []action
	Value                                           any
	IDs                                             []string
	Units, CostUnits, Times                         int64
	Ms, TimeoutMs, MaxAttempts, Quorum              int
	Permanent, ByKey                                bool
}

// reached counts how often each run has come to each message of `fail`.
var reached sync.Map

var script = weir.Handle("script", func(ctx context.Context, in struct{ Script []action }, task *weir.Task) (fields, error) {
	results, err := follow(ctx, task, in.Script)
	return fields{"results": results}, err
})

func follow(ctx context.Context, task *weir.Task, actions []action) (results []any, err error) {
	for _, each := range actions {
		result, err := each.perform(ctx, task)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

func (a action) perform(ctx context.Context, task *weir.Task) (any, error) {
	switch a.Do {
	case "value":
		return a.Value, nil
	case "attempt":
		return task.Attempt, nil
	case "hold":
		return untilReleased(ctx, state{}, task)
	case "fail":
		count, _ := reached.LoadOrStore(task.RunId+a.Message, new(atomic.Int64))
		if a.Times > 0 && count.(*atomic.Int64).Add(1) > a.Times {
			return nil, nil
		}
		return nil, failure(a.Message, a.Permanent)
	case "parallel":
		var group sync.WaitGroup
		results, errs := make([]any, len(a.Body)), make([]error, len(a.Body))
		for index, each := range a.Body {
			group.Go(func() { results[index], errs[index] = each.perform(ctx, task) })
		}
		group.Wait()
		return results, errors.Join(errs...)
	case "try":
		results, err := follow(ctx, task, a.Body)
		if err != nil {
			write(fields{"notice": "caught", "runId": task.RunId})
			return describeCaught(err), nil
		}
		return results, nil
	case "step":
		return a.step(ctx, task)
	case "cost":
		weir.ReportCost(ctx, a.Units)
		return nil, nil
	case "budget":
		if left, limited := weir.CostUnitsLeft(ctx); limited {
			return left, nil
		}
		return nil, nil
	case "write":
		return nil, weir.WriteChunk(ctx, a.Value)
	case "save":
		return save(ctx, task.Artifacts(), a.Name, a.Text)
	case "load":
		return load(ctx, task.Artifacts(), a.Name)
	}
	return a.wait(ctx)
}

func (a action) step(ctx context.Context, task *weir.Task) (any, error) {
	options := []weir.StepOption{weir.CostUnits(a.CostUnits), weir.LimitGroup(a.LimitGroup, a.LimitGroupValue)}
	if a.MaxAttempts > 0 {
		options = append(options, weir.Retry(weir.RetryPolicy{MaxAttempts: a.MaxAttempts, InitialBackoff: time.Millisecond}))
	}
	return weir.RunStep(ctx, a.Name, func(ctx context.Context) ([]any, error) {
		step := weir.CurrentStep(ctx)
		write(fields{"notice": "called", "runId": task.RunId, "taskId": task.TaskId, "name": a.Name, "stepId": step.ID, "attempt": step.Attempt})
		return follow(ctx, task, a.Body)
	}, options...)
}

func (a action) wait(ctx context.Context) (any, error) {
	var options []weir.WaitOption
	if a.TimeoutMs > 0 {
		options = append(options, weir.Timeout(time.Duration(a.TimeoutMs)*time.Millisecond))
	}
	switch a.Do {
	case "sleep":
		return nil, weir.Sleep(ctx, time.Duration(a.Ms)*time.Millisecond, weir.Named(a.Name))
	case "signal":
		return weir.WaitForSignal[any](ctx, a.Name, options...)
	case "ask":
		switch a.Kind {
		case "input":
			return weir.AskInput[any](ctx, a.Name, a.Prompt, options...)
		case "approval":
			return weir.AskApproval[any](ctx, a.Name, a.Prompt, options...)
		}
		return weir.Ask[any](ctx, a.Name, a.Prompt, options...)
	case "run":
		return weir.RunWorkflow[any](ctx, weir.Ref{Name: a.Workflow}, a.Value, append(options, weir.Named(a.Name))...)
	case "runs":
		if a.ByKey {
			options = append(options, weir.ByKey())
		}
		if a.Quorum > 0 {
			options = append(options, weir.Quorum(a.Quorum))
		}
		return weir.WaitForWorkflows[any](ctx, a.IDs, append(options, weir.Named(a.Name))...)
	}
	return nil, fmt.Errorf("unknown action %q", a.Do)
}

// Handlers use the streams, and the client's commands the calls that take and give whole values.
func save(ctx context.Context, artifacts weir.Artifacts, name, text string) (int64, error) {
	writer, err := artifacts.Create(ctx, name, "text/plain")
	if err != nil {
		return 0, err
	}
	defer writer.Abort()
	if _, err = io.Copy(writer, strings.NewReader(text)); err == nil {
		err = writer.Close()
	}
	return writer.Artifact().GetSizeBytes(), err
}

func load(ctx context.Context, artifacts weir.Artifacts, name string) (string, error) {
	reader, err := artifacts.Open(ctx, name)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	text, err := io.ReadAll(reader)
	return string(text), err
}

func describeCaught(err error) fields {
	if refused, ok := errors.AsType[*weir.BudgetError](err); ok {
		return fields{"error": "budget", "budget": describeBudget(refused.Budget)}
	}
	if failed, ok := errors.AsType[*weir.StepError](err); ok {
		return fields{"error": "step", "step": failed.Step, "message": failed.Message, "permanent": failed.Permanent, "reason": reasonOf(failed.Failure)}
	}
	return fields{"error": "other", "message": err.Error()}
}

func reasonOf(failure *pb.Failure) string {
	if failure == nil {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(failure.Reason.String(), "FAILURE_REASON_"))
}
