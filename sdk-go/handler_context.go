package weir

import (
	"context"

	"weir/sdk-go/internal/codec"
	"weir/sdk-go/internal/steps"
)

// StepInfo describes the step whose function is running.
type StepInfo struct {
	// ID is the same for every try of this step, and for no other: pass it to other services as their idempotency key.
	ID string
	// Attempt starts at 1, and counts the tries under the step's own Retry.
	Attempt int
}

// CurrentStep returns the zero value outside a step's function.
func CurrentStep(ctx context.Context) (info StepInfo) {
	if scope := steps.ScopeOf(ctx); scope != nil {
		info.ID, info.Attempt = scope.Step()
	}
	return info
}

// ReportCost is Task.ReportCost for the step that the context is inside, whose reservation it replaces.
// Outside a handler it does nothing.
func ReportCost(ctx context.Context, units int64) {
	mustBeCost(units)
	if scope := steps.ScopeOf(ctx); scope != nil {
		scope.ReportCost(units)
	}
}

// CostUnitsLeft is what is neither spent nor reserved, as of the last step. Without a cost limit, `limited` is false.
func CostUnitsLeft(ctx context.Context) (units int64, limited bool) {
	if scope := steps.ScopeOf(ctx); scope != nil {
		if left := scope.Attempt().CostUnitsLeft(); left != nil {
			return *left, true
		}
	}
	return 0, false
}

// WriteChunk adds any JSON value to the run's stream, and does not wait for it to be stored. The chunk is retracted
// if the step that the context is inside does not finish.
func WriteChunk(ctx context.Context, chunk any) error {
	scope, err := scopeOf(ctx)
	if err != nil {
		return err
	}
	encoded, err := codec.Encode(chunk)
	if err != nil {
		return invalid("a chunk is not JSON: %v", err)
	}
	return typedMistake(scope.Write(string(encoded)))
}
