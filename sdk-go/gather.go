package weir

import (
	"runtime"
	"sync"
)

const (
	maxBatchSize  = 1000
	maxBatchBytes = 4 << 20
	maxYields     = 8
)

type sized interface{ bytes() int }

// gatherer groups the items that goroutines add at the same moment, without a timer that a lone item would wait for.
type gatherer[T sized] struct {
	send   func([]T)
	mu     sync.Mutex
	queued []T
}

func (g *gatherer[T]) add(item T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queued = append(g.queued, item); len(g.queued) == 1 {
		go g.flush()
	}
}

// flush lets the runnable goroutines go first, for as long as they add items.
func (g *gatherer[T]) flush() {
	g.mu.Lock()
	for yields, seen := 0, 0; yields < maxYields && len(g.queued) > seen; yields++ {
		seen = len(g.queued)
		g.mu.Unlock()
		runtime.Gosched()
		g.mu.Lock()
	}
	items := g.queued
	g.queued = nil
	g.mu.Unlock()
	for _, batch := range inBatches(items) {
		go g.send(batch)
	}
}

// inBatches splits items into ordered groups that each fit a request. A large item goes alone.
func inBatches[T sized](items []T) (batches [][]T) {
	for len(items) > 0 {
		count, total := 1, items[0].bytes()
		for count < min(len(items), maxBatchSize) && total+items[count].bytes() <= maxBatchBytes {
			total += items[count].bytes()
			count++
		}
		batches, items = append(batches, items[:count]), items[count:]
	}
	return batches
}
