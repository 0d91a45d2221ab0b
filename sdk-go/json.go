package weir

import "weir/sdk-go/internal/codec"

// State is a JSON object without a type of its own. Its numbers arrive as json.Number.
type State = map[string]any

// Decode reads JSON as the SDK does. A number stored in an `any` is a json.Number, and so keeps every digit.
func Decode(text string, into any) error { return codec.Decode(text, into) }

// encodeObject takes nil for the empty object.
func encodeObject(what string, value any) ([]byte, error) {
	encoded, err := codec.Encode(value)
	switch {
	case err != nil:
		return nil, invalid("%s is not JSON: %v", what, err)
	case string(encoded) == "null":
		return []byte("{}"), nil
	case encoded[0] != '{':
		return nil, invalid("%s must be a JSON object, and this %T is not", what, value)
	}
	return encoded, nil
}

func objectJSON(what string, value any) (string, error) {
	encoded, err := encodeObject(what, value)
	return string(encoded), err
}
