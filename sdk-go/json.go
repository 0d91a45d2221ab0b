package weir

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// State is a JSON object without a type of its own. Its numbers arrive as json.Number.
type State = map[string]any

// Decode is json.Unmarshal, except that a number stored in an `any` is a json.Number, and so keeps every digit.
func Decode(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// objectJSON takes nil for the empty object.
func objectJSON(what string, value any) (string, error) {
	var buffer strings.Builder
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", invalid("%s is not JSON: %v", what, err)
	}
	text := strings.TrimSuffix(buffer.String(), "\n")
	if text == "null" {
		return "{}", nil
	}
	if text[0] != '{' || !utf8.ValidString(text) {
		return "", invalid("%s must be a JSON object in UTF-8, and this %T is not", what, value)
	}
	return text, nil
}
