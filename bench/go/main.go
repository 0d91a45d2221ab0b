// The benchmark's Go worker (`bench worker`) and client (`bench client`), which does the jobs that
// ../src/load.ts defines. A wrong result or a failed call ends the process.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	weir "weir/sdk-go"
)

type job struct {
	Kind           string
	Size, InFlight int
	Seconds        float64
	Shape          shape
}

func main() {
	client := must(weir.NewClient(weir.Options{}))
	if slices.Contains(os.Args[1:], "worker") {
		must(client.StartWorker(weir.WorkerOptions{}, add, count))
		must(client.StartWorker(weir.WorkerOptions{Concurrency: 8192}, work, converse))
		fmt.Println("ready")
		select {}
	}
	must(client.Register(context.Background(), chains[3]))
	l := &load{Client: client, ctx: context.Background()}
	fmt.Println("ready")
	for jobs := json.NewDecoder(os.Stdin); jobs.More(); {
		var next job
		check(jobs.Decode(&next), nil)
		check(json.NewEncoder(os.Stdout).Encode(measure(next, l.prepare(next))), nil)
	}
}

func measure(j job, operate operation) map[string]float64 {
	var numbers atomic.Int64
	var group sync.WaitGroup
	latenciesMs := make([][]float64, j.InFlight)
	start := time.Now()
	for lane := range j.InFlight {
		group.Go(func() {
			for n := numbers.Add(1) - 1; n == 0 || time.Since(start).Seconds() < j.Seconds; n = numbers.Add(1) - 1 {
				began := time.Now()
				operate(j.Size, int(n), &began)
				latenciesMs[lane] = append(latenciesMs[lane], time.Since(began).Seconds()*1000)
			}
		})
	}
	group.Wait()
	elapsedMs := time.Since(start).Seconds() * 1000
	all := slices.Concat(latenciesMs...)
	slices.Sort(all)
	total := float64(len(all))
	at := func(fraction float64) float64 { return all[int(math.Ceil(fraction*total))-1] }
	return map[string]float64{"count": total, "elapsedMs": elapsedMs, "p50Ms": at(0.5), "p99Ms": at(0.99)}
}

func must[T any](value T, err error) T {
	check(err, nil)
	return value
}

func check[T comparable](found, expected T) {
	if found != expected {
		log.Fatalf("expected %v, and got %v", expected, found)
	}
}
