package codec

import (
	stdencoding "encoding"
	stdjson "encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

// Kind is the sort of JSON value that a Go type stands for.
type Kind string

// The kinds, worded for messages.
const (
	Anything Kind = "anything"
	Object   Kind = "an object"
	List     Kind = "a list"
	Text     Kind = "a string"
	Number   Kind = "a number"
	Boolean  Kind = "a boolean"
	NotJSON  Kind = "not JSON"
)

var (
	ownCodecs = []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[json.UnmarshalerFrom](),
		reflect.TypeFor[stdencoding.TextMarshaler](), reflect.TypeFor[stdencoding.TextUnmarshaler](),
	}
	fieldCache sync.Map
)

// Pointee returns the type behind any pointers.
func Pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// KindOf gives Anything for an interface, and for a type whose own methods encode it.
func KindOf(t reflect.Type) Kind {
	t = Pointee(t)
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case kind == reflect.Interface || slices.ContainsFunc(ownCodecs, reflect.PointerTo(t).Implements):
		return Anything
	case kind == reflect.Struct || kind == reflect.Map:
		return Object
	// Bytes and a json.Number are each read from two kinds.
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 || t == reflect.TypeFor[stdjson.Number]():
		return Anything
	case kind == reflect.Slice || kind == reflect.Array:
		return List
	case kind == reflect.String:
		return Text
	case kind == reflect.Bool:
		return Boolean
	case zero.CanInt() || zero.CanUint() || zero.CanFloat():
		return Number
	}
	return NotJSON
}

// IsStruct tells whether a type's fields give all the keys of its JSON.
func IsStruct(t reflect.Type) bool { return Pointee(t).Kind() == reflect.Struct && KindOf(t) == Object }

// Field is a member of the JSON object of a struct.
type Field struct {
	Key  string
	Type reflect.Type
	// Optional is set for a pointer, and by omitzero or omitempty.
	Optional bool
	// Quoted is set by the tag's option "string".
	Quoted bool
	tagged bool
	index  []int
}

// Fields lists those of a struct, and then those that it gets by embedding.
func Fields(t reflect.Type) []Field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
	taken, visited := map[string]bool{}, map[reflect.Type]bool{}
	for queue := []Field{{Type: t}}; len(queue) > 0; queue = queue[1:] {
		outer, inside := queue[0], Pointee(queue[0].Type)
		if visited[inside] {
			continue
		}
		visited[inside] = true
		for each := range inside.Fields() {
			tag := strings.Split(each.Tag.Get("json"), ",")
			field := Field{
				Key: tag[0], Type: each.Type, tagged: tag[0] != "", index: slices.Concat(outer.index, each.Index),
				Optional: outer.Optional || each.Type.Kind() == reflect.Pointer || slices.Contains(tag[1:], "omitzero") || slices.Contains(tag[1:], "omitempty"),
				Quoted:   slices.Contains(tag[1:], "string"),
			}
			if !field.tagged {
				field.Key = each.Name
			}
			embedded := each.Anonymous && Pointee(each.Type).Kind() == reflect.Struct
			switch {
			case each.Tag.Get("json") == "-":
			case embedded && !field.tagged:
				queue = append(queue, field)
			case (embedded || each.IsExported()) && !taken[field.Key]:
				fields, taken[field.Key] = append(fields, field), true
			}
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// visit calls `each` once for this type and for every type within it, with the path at which it was first met.
func visit(t reflect.Type, path string, visited map[reflect.Type]bool, each func(reflect.Type, string)) {
	if t = Pointee(t); visited[t] {
		return
	}
	visited[t] = true
	each(t, path)
	switch kind := KindOf(t); {
	case IsStruct(t):
		for _, field := range Fields(t) {
			visit(field.Type, path+"/"+field.Key, visited, each)
		}
	case kind == Object || kind == List:
		visit(t.Elem(), path+"/*", visited, each)
	}
}
