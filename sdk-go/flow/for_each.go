package flow

import (
	"cmp"
	"reflect"

	weir "weir/sdk-go"
	pb "weir/sdk-go/gen/weir/v1"
)

// ForEach runs a handler once for each item of a list in the state, and stores a ForEachResult.
// The key for that defaults to the step's name, followed by "_results".
func ForEach(itemsKey string, handler weir.Handler, options ...ForEachOption) Part {
	d := gather(options)
	forEach := &pb.ForEach{
		ItemsKey: itemsKey, Task: d.task(handler), ResultKey: d.resultKey, Mode: d.mode, Quorum: d.quorum,
		MaxConcurrency: d.maxConcurrency, MaxFailures: d.maxFailures, DiscardOutputs: d.discardOutputs,
	}
	return d.step(&pb.Step{Kind: &pb.Step_ForEach{ForEach: forEach}}, func(s *state, name string) {
		// The key would hold the step's index, and so change whenever a step was put before it.
		if name == "" && d.resultKey == "" {
			s.fail("it cannot take its handler's name %q: set Name or ResultKey", handler.Name)
		}
		s.need("ForEach", itemsKey, reflect.SliceOf(cmp.Or(handler.Types().Item, anything)))
		s.read(handler)
		s.add(cmp.Or(d.resultKey, name+"_results"), anObject)
	})
}

// ForEachResult is what a for-each stores, whose handler returns an Out.
type ForEachResult[Out any] struct {
	Total     int `json:"total"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// Skipped items were revoked, or never began.
	Skipped int `json:"skipped"`
	// Winner is the first result to arrive.
	Winner   *ItemResult[Out]  `json:"winner"`
	Results  []ItemResult[Out] `json:"results"`
	Failures []ItemFailure     `json:"failures"`
}

// ItemResult is the output of one item.
type ItemResult[Out any] struct {
	Index  int `json:"index"`
	Output Out `json:"output"`
}

// ItemFailure is the last error of an item that failed for good.
type ItemFailure struct {
	Index int    `json:"index"`
	Error string `json:"error"`
}

// MaxConcurrency limits the items in flight at once.
func MaxConcurrency(count int) ForEachOption {
	return option(func(d *draft) { d.maxConcurrency = d.count("MaxConcurrency", count, 0) })
}

// MaxFailures is how many items may fail without failing a step that needs all.
func MaxFailures(count int) ForEachOption {
	return option(func(d *draft) { d.maxFailures = d.count("MaxFailures", count, 0) })
}

// DiscardOutputs keeps counts and failures only.
func DiscardOutputs() ForEachOption {
	return option(func(d *draft) { d.discardOutputs = true })
}
