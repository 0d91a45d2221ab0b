package main

// The steps of the realistic workloads, as ../src/work.ts defines them.

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	weir "weir/sdk-go"
	"weir/sdk-go/flow"
)

const sumDigits = 12

type shape struct {
	DocumentBytes, AddBytes, SleepMs int
}

func randomText(length int) string {
	bytes := make([]byte, length*3/4+3)
	must(rand.Read(bytes))
	return base64.StdEncoding.EncodeToString(bytes)[:length]
}

func numberIn(state weir.State, key string) int {
	return int(must(state[key].(json.Number).Int64()))
}

// doStep begins its output with a sum over all that the step was given, which shows that nothing was lost on the way.
func doStep(sum, addBytes, sleepMs int) string {
	time.Sleep(time.Duration(float64(sleepMs) * (0.5 + mathrand.Float64()) * float64(time.Millisecond)))
	return fmt.Sprintf("%0*d", sumDigits, sum) + randomText(addBytes-sumDigits)
}

func (s shape) checkLast(last string, size, n int) {
	check(len(last), s.AddBytes)
	check(last[:sumDigits], fmt.Sprintf("%0*d", sumDigits, n+s.DocumentBytes+(size-1)*s.AddBytes))
}

var work = weir.Handle("work", func(_ context.Context, state weir.State, _ *weir.Task) (weir.State, error) {
	sum := numberIn(state, "n") + len(state["document"].(string))
	for count := 0; ; count++ {
		key := fmt.Sprint("output", count)
		output, found := state[key].(string)
		if !found {
			return weir.State{key: doStep(sum, numberIn(state, "addBytes"), numberIn(state, "sleepMs"))}, nil
		}
		sum += len(output)
	}
})

func (l *load) work(j job) operation {
	chain := flow.Must(flow.New[weir.State](fmt.Sprint("work", j.Size), slices.Repeat([]flow.Part{flow.Do(work)}, j.Size)...))
	s := j.Shape
	return func(size, n int, _ *time.Time) {
		input := weir.State{"n": n, "document": randomText(s.DocumentBytes), "addBytes": s.AddBytes, "sleepMs": s.SleepMs}
		var state weir.State
		check(l.Execute(l.ctx, chain, input, &state, nil), nil)
		s.checkLast(state[fmt.Sprint("output", size-1)].(string), size, n)
	}
}
