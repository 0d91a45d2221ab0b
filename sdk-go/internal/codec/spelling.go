package codec

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A struct's field reads its key in any case, but writes it in only one. This file keeps that from changing a state.

// Respell takes the JSON of a value, and spells the key of each untagged field as the state does at the same place.
// The field Amount would otherwise read "amount" and write "Amount" beside it.
func Respell(encoded []byte, value any, state string) []byte {
	untagged := map[string]bool{}
	findUntagged(reflect.ValueOf(value), untagged)
	var model any
	if len(untagged) == 0 || Decode(state, &model) != nil {
		return encoded
	}
	return respell(encoded, model, untagged)
}

func respell(text jsontext.Value, model any, untagged map[string]bool) jsontext.Value {
	object, _ := model.(map[string]any)
	list, _ := model.([]any)
	if !(text.Kind() == '{' && len(object) > 0 || text.Kind() == '[' && len(list) > 0) {
		return text
	}
	parts := split(text)
	for index := range parts {
		each := &parts[index]
		if list != nil {
			each.value = respell(each.value, list[min(index, len(list)-1)], untagged)
			continue
		}
		if _, exact := object[each.key]; untagged[each.key] && !exact {
			for _, key := range slices.Sorted(maps.Keys(object)) {
				if strings.EqualFold(key, each.key) && !hasKey(parts, key) {
					each.key = key
					break
				}
			}
		}
		each.value = respell(each.value, object[each.key], untagged)
	}
	return join(text.Kind(), parts)
}

// spelling is what can be known of a value's keys from its type alone.
type spelling struct {
	untagged      []string
	hasInterfaces bool
}

var spellings sync.Map

func spellingOf(t reflect.Type) *spelling {
	if cached, ok := spellings.Load(t); ok {
		return cached.(*spelling)
	}
	found := &spelling{}
	visit(t, "", map[reflect.Type]bool{}, func(part reflect.Type, _ string) {
		found.hasInterfaces = found.hasInterfaces || part.Kind() == reflect.Interface
		if IsStruct(part) {
			for _, field := range Fields(part) {
				if !field.tagged {
					found.untagged = append(found.untagged, field.Key)
				}
			}
		}
	})
	spellings.Store(t, found)
	return found
}

// findUntagged expects a value that has been encoded, and so has no cycle.
func findUntagged(value reflect.Value, untagged map[string]bool) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if kind := value.Kind(); kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice && kind != reflect.Array {
		return
	}
	known := spellingOf(value.Type())
	for _, key := range known.untagged {
		untagged[key] = true
	}
	if !known.hasInterfaces {
		return
	}
	if value.Kind() != reflect.Struct {
		for _, item := range value.Seq2() {
			findUntagged(item, untagged)
		}
		return
	}
	for _, field := range Fields(value.Type()) {
		if inner, err := value.FieldByIndexErr(field.index); err == nil {
			findUntagged(inner, untagged)
		}
	}
}

// preferExactKeys drops each key that a field would read though its own key is there too, as "ID" is beside "id".
func preferExactKeys(text jsontext.Value, t reflect.Type) jsontext.Value {
	t = Pointee(t)
	if kind := KindOf(t); !(text.Kind() == '{' && kind == Object || text.Kind() == '[' && kind == List) {
		return text
	}
	parts := split(text)
	var kept []part
	for _, each := range parts {
		if t.Kind() != reflect.Struct {
			kept = append(kept, part{each.key, preferExactKeys(each.value, t.Elem())})
		} else if field, ok := fieldFor(t, each.key); ok && (field.Key == each.key || !hasKey(parts, field.Key)) {
			kept = append(kept, part{each.key, preferExactKeys(each.value, field.Type)})
		}
	}
	return join(text.Kind(), kept)
}

func fieldFor(t reflect.Type, key string) (found Field, ok bool) {
	for _, field := range Fields(t) {
		if field.Key == key || !ok && strings.EqualFold(field.Key, key) {
			found, ok = field, true
		}
	}
	return found, ok
}

// part is a member of an object, or an item of a list.
type part struct {
	key   string
	value jsontext.Value
}

func hasKey(parts []part, key string) bool {
	return slices.ContainsFunc(parts, func(each part) bool { return each.key == key })
}

// split expects a valid object or list, so nothing can fail.
func split(text jsontext.Value) (parts []part) {
	from := jsontext.NewDecoder(bytes.NewReader(text), shared)
	_, _ = from.ReadToken()
	for from.PeekKind() != '}' && from.PeekKind() != ']' {
		var next part
		if text.Kind() == '{' {
			key, _ := from.ReadToken()
			next.key = key.String()
		}
		value, _ := from.ReadValue()
		next.value = value.Clone()
		parts = append(parts, next)
	}
	return parts
}

func join(kind jsontext.Kind, parts []part) jsontext.Value {
	text := []byte{byte(kind)}
	for index, each := range parts {
		if index > 0 {
			text = append(text, ',')
		}
		if kind == '{' {
			text, _ = jsontext.AppendQuote(text, each.key)
			text = append(text, ':')
		}
		text = append(text, each.value...)
	}
	if kind == '{' {
		return append(text, '}')
	}
	return append(text, ']')
}
