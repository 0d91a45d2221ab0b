package worker

import "time"

const (
	// MaxCostUnits is the contract's bound. A larger cost would have the whole request refused.
	MaxCostUnits = 1_000_000_000_000
	// Most handlers report a cost and then return. This wait lets their results carry it.
	waitForResult = 10 * time.Millisecond
	costInterval  = 100 * time.Millisecond
)

// cost is what an attempt has reported. A total of 0 is news too, as it replaces the declared cost.
type cost struct {
	reported bool
	total    int64
	// sent and acked are nil until a total has been.
	sent, acked *int64
	// timing is set while a timer is about to send the total.
	timing bool
	nextAt time.Time
}

func (c *cost) add(units int64) { c.reported, c.total = true, min(c.total+units, MaxCostUnits) }

func (c *cost) covered(by *int64) bool { return !c.reported || by != nil && *by >= c.total }

func (c *cost) unacknowledged() bool { return !c.covered(c.acked) }

func (c *cost) acknowledge(total int64) {
	if c.acked == nil || *c.acked < total {
		c.acked = &total
	}
}

// addCost has the attempt's total sent, whatever has become of the attempt or the worker.
func (w *Worker) addCost(a *attempt, units int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &a.cost
	c.add(units)
	if !c.unacknowledged() || w.alive.Err() != nil {
		return
	}
	if a.home == nil {
		w.attempts[a.token] = a
		w.anyOutbox().attach(a)
	}
	if c.timing {
		return
	}
	c.timing = true
	time.AfterFunc(max(waitForResult, time.Until(c.nextAt)), w.locked(func() {
		if c.timing = false; a.home != nil && !c.covered(c.sent) {
			c.nextAt = time.Now().Add(costInterval)
			a.home.owe(a, theCost, 0)
		}
	}))
}
