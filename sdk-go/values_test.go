package weir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func returning[Out any](output Out) Handler {
	return Handle("a", func(context.Context, State, *Task) (Out, error) { return output, nil })
}

func passing[Both any]() Handler {
	return Handle("a", func(_ context.Context, in Both, _ *Task) (Both, error) { return in, nil })
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("expected %q in %q", part, text)
		}
	}
}

func TestNilSlicesAndMapsAreEmpty(t *testing.T) {
	type lists struct {
		Items   []string        `json:"items"`
		Counts  map[string]int  `json:"counts"`
		Nested  State           `json:"nested"`
		Pointer *[]int          `json:"pointer"`
		Raw     json.RawMessage `json:"raw"`
		Left    []int           `json:"left,omitzero"`
	}
	output := outcome(t, returning(lists{Nested: State{"list": []int(nil)}}), "{}").GetOutputJson()
	equal(t, output, `{"items":[],"counts":{},"nested":{"list":[]},"pointer":null,"raw":null}`)
	equal(t, must(objectJSON("the input", State{"items": []int(nil)})), `{"items":[]}`)
}

func TestAnUntaggedFieldWritesTheKeyThatItRead(t *testing.T) {
	type line struct{ UnitPrice int }
	type Common struct{ Note string }
	type order struct {
		Common
		Amount int `json:",omitzero"`
		Lines  []line
		ByName map[string]line
		Fresh  bool
	}
	state := `{"note":"n","amount":3,"lines":[{"unitPrice":1},{"unitPrice":2}],"byname":{"a":{"unitprice":4}}`
	equal(t, outcome(t, passing[order](), state+"}").GetOutputJson(), state+`,"Fresh":false}`)
	equal(t, outcome(t, returning(State{"first": &line{5}}), `{"first":{"unitPrice":1}}`).GetOutputJson(), `{"first":{"unitPrice":5}}`)

	// A tag or a map's key is spelt as it was meant, and so is a field whose own key is there.
	type tagged struct {
		Total int `json:"Total"`
	}
	equal(t, outcome(t, returning(tagged{1}), `{"total":0}`).GetOutputJson(), `{"Total":1}`)
	equal(t, outcome(t, returning(State{"Total": 1}), `{"total":0}`).GetOutputJson(), `{"Total":1}`)
	equal(t, outcome(t, returning(line{1}), `{"unitprice":0,"UnitPrice":0}`).GetOutputJson(), `{"UnitPrice":1}`)
	equal(t, outcome(t, returning(struct{ Id, ID int }{1, 2}), `{"id":0}`).GetOutputJson(), `{"id":1,"ID":2}`)
}

func TestAFieldReadsItsOwnKeyBeforeOneInAnotherCase(t *testing.T) {
	type row struct {
		ID int `json:"id"`
	}
	type table struct {
		ID   int   `json:"id"`
		Rows []row `json:"rows"`
		Rest State `json:"rest"`
	}
	state := `{"Rest":{"stray":0},"id":1,"ID":"two","rows":[{"Id":3,"id":4,"ID":5},{"ID":6},{"id":7,"id":8}],"rest":{"ID":9,"id":10}}`
	equal(t, outcome(t, passing[table](), state).GetOutputJson(), `{"id":1,"rows":[{"id":4},{"id":6},{"id":8}],"rest":{"ID":9,"id":10}}`)
}

func TestAnOutputThatJSONCannotHoldFailsWithItsPath(t *testing.T) {
	cycle := State{}
	cycle["again"] = cycle
	for name, value := range map[string]any{
		"NaN": math.NaN(), "bytes in a string": "caf\xc3", "an error": errors.New("lost"), "a function": func() {},
		"hidden fields": struct{ secret int }{1}, "a bad number": json.Number("1x"), "a cycle": cycle,
	} {
		t.Run(name, func(t *testing.T) {
			result := outcome(t, returning(State{"rows": []any{0, State{"cell": value}}}), "{}")
			contains(t, result.GetError().GetMessage(), "/rows/1/cell")
			equal(t, result.GetError().GetPermanent() && result.Interrupted, true)
		})
	}
}

func TestAStateThatDoesNotFitFailsWithItsPath(t *testing.T) {
	type row struct {
		Count int8      `json:"count"`
		Pair  [2]int    `json:"pair"`
		At    time.Time `json:"at"`
	}
	for key, value := range map[string]string{"count": "300", "pair": "[1,2,3]", "at": `"today"`} {
		t.Run(key, func(t *testing.T) {
			result := outcome(t, passing[struct{ Rows []row }](), fmt.Sprintf(`{"rows":[{},{%q:%s}]}`, key, value))
			contains(t, result.GetError().GetMessage(), "/rows/1/"+key)
			equal(t, result.GetError().GetPermanent() && !result.Interrupted, true)
		})
	}
}

func TestDecodeRefusesTextAfterTheValue(t *testing.T) {
	equal(t, Decode(`{} {}`, new(State)) != nil, true)
}

func TestNumbersKeepEveryDigit(t *testing.T) {
	type numbers struct {
		Big    big.Int       `json:"big"`
		Number json.Number   `json:"number"`
		Quoted json.Number   `json:"quoted,string"`
		Any    any           `json:"any"`
		Took   time.Duration `json:"took"`
	}
	state := `{"big":18446744073709551617,"number":0.10000000000000000001,"quoted":"1.0","any":[1e400,{"n":-0}],"took":5}`
	equal(t, outcome(t, passing[numbers](), state).GetOutputJson(), state)
}

func TestAnyStatePassesAsWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", "a", "A", "<&>", "é\u2028", "\x00\"\\", "🌊"}
	var draw func(depth int) any
	draw = func(depth int) any {
		object, list := State{}, []any{}
		for range random.IntN(depth + 1) {
			object[texts[random.IntN(len(texts))]], list = draw(depth-1), append(list, draw(depth-1))
		}
		number := json.Number(fmt.Sprint(random.Int64(), "", random.Uint32()))
		return []any{object, object, list, nil, true, number, texts[random.IntN(len(texts))]}[random.IntN(7)]
	}
	for range 300 {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		equal(t, encoder.Encode(State{"value": draw(4)}), nil)
		var state State
		equal(t, Decode(text.String(), &state), nil)
		equal(t, must(objectJSON("it", state))+"\n", text.String())
	}
}

func TestAHandlersTypesAreCheckedWhenItIsDefined(t *testing.T) {
	type callback struct{ Steps []struct{ Done func() } }
	type tree struct {
		Children []*tree
		At       time.Time
		Done     chan int `json:"-"`
	}
	for expected, define := range map[string]func() Handler{
		"output: string is not a JSON object":   func() Handler { return returning("text") },
		"state: []int is not a JSON object":     passing[[]int],
		"/Steps/*/Done":                         passing[callback],
		"no exported fields":                    passing[struct{ amount int }],
		"map[[2]int]int has keys that are not ": passing[struct{ Grid map[[2]int]int }],
		"error is an interface":                 passing[struct{ Failure error }],
	} {
		t.Run(expected, func(t *testing.T) {
			defer func() { contains(t, fmt.Sprint(recover()), `handler "a"`, expected) }()
			define()
		})
	}
	passing[*tree]()
	passing[any]()
	passing[struct{}]()
	passing[json.RawMessage]()
	returning[fmt.Stringer](nil)
}
