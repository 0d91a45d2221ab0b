package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
)

// Use says whether values of a type are read from JSON or written to it.
type Use bool

// The uses of a type.
const (
	Read    Use = true
	Written Use = false
)

// CheckObject is Check for a type that must stand for a JSON object.
func CheckObject(t reflect.Type, use Use) error {
	if kind := KindOf(t); kind != Object && kind != Anything {
		return fmt.Errorf("%s is not a JSON object", t)
	}
	return Check(t, use)
}

// Check finds a part of the type that no value could pass through.
func Check(t reflect.Type, use Use) (found error) {
	visit(t, "", map[reflect.Type]bool{}, func(part reflect.Type, path string) {
		if err := checkPart(part, use); err != nil && found == nil {
			if found = err; path != "" {
				found = fmt.Errorf(`at %s, %w; the tag json:"-" leaves a field out`, path, err)
			}
		}
	})
	return found
}

func checkPart(t reflect.Type, use Use) error {
	switch kind := KindOf(t); {
	case kind == NotJSON:
		return fmt.Errorf("%s is not JSON", t)
	case t.Kind() == reflect.Interface && t.NumMethod() > 0 && use == Read:
		return fmt.Errorf("%s is an interface, which JSON cannot be read into", t)
	case IsStruct(t):
		// The library checks a struct's fields and tags when it meets a first key.
		err := json.Unmarshal([]byte(`{"":null}`), reflect.New(t).Interface(), decoding)
		if fault, ok := errors.AsType[*json.SemanticError](err); ok {
			return fmt.Errorf("%s cannot be used: %w", t, fault.Err)
		}
	case kind == Object:
		if key := KindOf(t.Key()); key != Text && key != Number && key != Anything {
			return fmt.Errorf("%s has keys that are not strings or numbers", t)
		}
	}
	return nil
}
