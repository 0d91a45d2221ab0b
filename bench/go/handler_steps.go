package main

// The same work as the kinds `steps` and `work`, as steps inside one handler.

import (
	"context"
	"time"

	weir "weir/sdk-go"
	"weir/sdk-go/flow"
)

type countTo struct {
	N    int `json:"n"`
	Size int `json:"size"`
}

type conversation struct {
	N        int    `json:"n"`
	Steps    int    `json:"steps"`
	Document string `json:"document"`
	AddBytes int    `json:"addBytes"`
	SleepMs  int    `json:"sleepMs"`
}

type lastTurn struct {
	Last string `json:"last"`
}

var count = weir.Handle("count", func(ctx context.Context, in countTo, _ *weir.Task) (out counter, err error) {
	out.N = in.N
	for step := 0; step < in.Size && err == nil; step++ {
		out.N, err = weir.RunStep(ctx, "add", func(context.Context) (int, error) { return out.N + 1, nil })
	}
	return out, err
})

var converse = weir.Handle("converse", func(ctx context.Context, in conversation, _ *weir.Task) (out lastTurn, err error) {
	sum := in.N + len(in.Document)
	for step := 0; step < in.Steps && err == nil; step++ {
		out.Last, err = weir.RunStep(ctx, "turn", func(context.Context) (string, error) { return doStep(sum, in.AddBytes, in.SleepMs), nil })
		sum += len(out.Last)
	}
	return out, err
})

var (
	counting = flow.Must(flow.New[countTo]("counting", flow.Do(count)))
	agent    = flow.Must(flow.New[conversation]("agent", flow.Do(converse)))
)

func (l *load) handlerSteps(size, n int, _ *time.Time) {
	var state counter
	check(l.Execute(l.ctx, counting, countTo{n, size}, &state, nil), nil)
	check(state.N, n+size)
}

func (l *load) handlerWork(s shape) operation {
	return func(size, n int, _ *time.Time) {
		var state lastTurn
		check(l.Execute(l.ctx, agent, conversation{n, size, randomText(s.DocumentBytes), s.AddBytes, s.SleepMs}, &state, nil), nil)
		s.checkLast(state.Last, size, n)
	}
}
