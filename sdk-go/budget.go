package weir

import (
	"math"

	pb "weir/sdk-go/gen/weir/v1"
)

// Limit is one limit of a budget. One that is not set means no limit; 0 means that none is allowed.
type Limit func(*pb.Budget)

// Budget makes the message for a dispatch or for SetBudget.
func Budget(limits ...Limit) *pb.Budget {
	budget := &pb.Budget{}
	for _, limit := range limits {
		limit(budget)
	}
	return budget
}

// MaxTransitions limits the completed steps of any kind. A whole for-each is one.
func MaxTransitions(count int) Limit { return func(b *pb.Budget) { b.MaxTransitions = clamp(count) } }

// MaxForEachItems limits the items of any one for-each.
func MaxForEachItems(count int) Limit { return func(b *pb.Budget) { b.MaxForEachItems = clamp(count) } }

// MaxStateBytes limits the size of the state as compact JSON.
func MaxStateBytes(size int) Limit { return func(b *pb.Budget) { b.MaxStateBytes = clamp(size) } }

// MaxCostUnits limits the summed cost of tasks and items.
func MaxCostUnits(units int64) Limit { return func(b *pb.Budget) { b.MaxCostUnits = new(units) } }

// MaxStartedWorkflows limits the runs that this run starts, over all its steps.
func MaxStartedWorkflows(count int) Limit {
	return func(b *pb.Budget) { b.MaxStartedWorkflows = clamp(count) }
}

// MaxTreeCostUnits limits the summed cost of this run and all its descendants.
func MaxTreeCostUnits(units int64) Limit {
	return func(b *pb.Budget) { b.MaxTreeCostUnits = new(units) }
}

// MaxTreeRuns limits the number of this run and all its descendants.
func MaxTreeRuns(count int) Limit { return func(b *pb.Budget) { b.MaxTreeRuns = clamp(count) } }

// MaxArtifactBytes limits the summed size of the run's artifacts.
func MaxArtifactBytes(size int64) Limit {
	return func(b *pb.Budget) { b.MaxArtifactBytes = new(size) }
}

// A conversion alone would wrap round. No run can reach the largest value, and the service refuses a negative one.
func clamp(count int) *int32 { return new(int32(min(max(count, math.MinInt32), math.MaxInt32))) }
