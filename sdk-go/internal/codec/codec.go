// Package codec turns users' Go values into JSON and back. It follows the rules of encoding/json, except where
// those would change a value in silence. Its errors name the value's path.
package codec

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"
)

var (
	shared = json.JoinOptions(v1.DefaultOptionsV1(), v1.ReportErrorsWithLegacySemantics(false), jsontext.EscapeForHTML(false))

	encoding = json.JoinOptions(shared,
		json.FormatNilSliceAsNull(false),
		json.FormatNilMapAsNull(false),
		jsontext.AllowInvalidUTF8(false),
		json.WithMarshalers(json.MarshalToFunc(func(to *jsontext.Encoder, number stdjson.Number) error {
			return v1.Number(number).MarshalJSONTo(to)
		})),
	)

	decoding = json.JoinOptions(shared,
		v1.UnmarshalArrayFromAnyLength(false),
		json.WithUnmarshalers(json.JoinUnmarshalers(
			json.UnmarshalFromFunc(func(from *jsontext.Decoder, number *stdjson.Number) error {
				return (*v1.Number)(number).UnmarshalJSONFrom(from)
			}),
			json.UnmarshalFromFunc(decodeAny),
		)),
	)

	decodingUniqueKeys = json.JoinOptions(decoding, jsontext.AllowDuplicateNames(false))
)

// Encode writes a nil slice or map as an empty one, and refuses a string that is not UTF-8.
func Encode(value any) ([]byte, error) {
	if value == nil {
		return []byte("null"), nil
	}
	// A MarshalJSON with a pointer receiver, such as that of big.Int, is only called on a value that has an address.
	addressed := reflect.New(reflect.TypeOf(value))
	addressed.Elem().Set(reflect.ValueOf(value))
	return json.Marshal(addressed.Interface(), encoding)
}

// Decode stores a number that lands in an `any` as a json.Number.
func Decode(text string, into any) error {
	target := reflect.Indirect(reflect.ValueOf(into))
	wasZero := target.CanSet() && target.IsZero()
	err := json.Unmarshal([]byte(text), into, decodingUniqueKeys)
	if err == nil || !target.CanSet() || !v1.Valid([]byte(text)) {
		return err
	}
	// The cause may be two keys that fit one field. Nothing that the wrong one has left behind may stay.
	if wasZero {
		target.SetZero()
	}
	return json.Unmarshal(preferExactKeys(bytes.TrimSpace([]byte(text)), target.Type()), into, decoding)
}

func decodeAny(from *jsontext.Decoder, into *any) (err error) {
	// As in encoding/json, a pointer that the caller has put there says what to decode into.
	if reflect.ValueOf(*into).Kind() == reflect.Pointer {
		return errors.ErrUnsupported
	}
	*into, err = readAny(from)
	return err
}

// readAny is the library's decoding of untyped JSON, but for numbers, which that would round to a float64.
func readAny(from *jsontext.Decoder) (any, error) {
	token, err := from.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for err == nil && from.PeekKind() != '}' {
			if token, err = from.ReadToken(); err == nil {
				key := token.String()
				object[key], err = readAny(from)
			}
		}
		return object, readEnd(from, err)
	case '[':
		list := []any{}
		for err == nil && from.PeekKind() != ']' {
			var item any
			item, err = readAny(from)
			list = append(list, item)
		}
		return list, readEnd(from, err)
	case '"':
		return token.String(), nil
	case '0':
		return stdjson.Number(token.String()), nil
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}

func readEnd(from *jsontext.Decoder, err error) error {
	if err == nil {
		_, err = from.ReadToken()
	}
	return err
}
