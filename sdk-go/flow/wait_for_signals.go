package flow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	pb "weir/sdk-go/gen/weir/v1"
	"weir/sdk-go/internal/codec"
)

// WaitForSignal waits for a signal, or takes one that arrived earlier. Without a ResultKey, its data is merged.
func WaitForSignal(name string, options ...SignalOption) Part {
	d := gather(options)
	wait := &pb.WaitForSignal{Name: name, ResultKey: d.resultKey, Filter: d.filter}
	return d.wait(&pb.Step{Kind: &pb.Step_WaitForSignal{WaitForSignal: wait}}, func(s *state, _ string) { s.storeOrMerge(d.resultKey) })
}

// WaitForSignals waits until all, any or a quorum of the named signals have arrived.
// A ResultKey gets a map from name to data. Without one, the data is merged.
func WaitForSignals(names []string, options ...SignalsOption) Part {
	d := gather(options)
	wait := &pb.WaitForSignals{Names: slices.Clone(names), Mode: d.mode, Quorum: d.quorum, ResultKey: d.resultKey, Filter: d.filter}
	return d.wait(&pb.Step{Kind: &pb.Step_WaitForSignals{WaitForSignals: wait}}, func(s *state, _ string) { s.storeOrMerge(d.resultKey) })
}

// Match takes only a signal whose data contains these values, at any depth. They must encode as a JSON object.
func Match(values any) OnSignalWaits {
	return option(func(d *draft) {
		match, err := structOf(values)
		if made(&d.filter).Match = match; err != nil {
			d.fail("Match: %v", err)
		}
	})
}

// CorrelationKey takes only a signal whose data agrees with the state on this key.
func CorrelationKey(key string) OnSignalWaits {
	return option(func(d *draft) { made(&d.filter).CorrelationKey = key })
}

// OnlyNew takes only a signal that arrived after this visit of the step began.
func OnlyNew() OnSignalWaits {
	return option(func(d *draft) { made(&d.filter).OnlyNew = true })
}

func structOf(values any) (*structpb.Struct, error) {
	encoded, err := codec.Encode(values)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	if codec.Decode(string(encoded), &object) != nil || object == nil {
		return nil, fmt.Errorf("%T is not a JSON object", values)
	}
	if err := checkDoubles(object, ""); err != nil {
		return nil, err
	}
	return structpb.NewStruct(object)
}

// A match travels as a protobuf Struct, whose numbers are doubles. One that was rounded would match other signals.
func checkDoubles(value any, path string) (err error) {
	switch value := value.(type) {
	case json.Number:
		double, _ := value.Float64()
		given, isNumber := new(big.Rat).SetString(value.String())
		sent, isFinite := new(big.Rat).SetString(strconv.FormatFloat(double, 'g', -1, 64))
		if !isNumber || !isFinite || given.Cmp(sent) != 0 {
			return fmt.Errorf("it cannot hold %s at %s exactly: use a string, or CorrelationKey", value, path)
		}
	case []any:
		for index, item := range value {
			err = cmp.Or(err, checkDoubles(item, path+"/"+strconv.Itoa(index)))
		}
	case map[string]any:
		for key, member := range value {
			err = cmp.Or(err, checkDoubles(member, path+"/"+key))
		}
	}
	return err
}
