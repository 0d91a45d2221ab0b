package steps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// A step's key is its name, after the key of the step around it and a "/". "#2" marks the name's second use there, and
// "~2" the step's second try. A wait's key begins with its kind and a ":". Every SDK makes the same keys.

const maxKeyBytes = 1000

// Escape keeps a name from being read as those marks.
var Escape = strings.NewReplacer("%", "%25", "#", "%23", "/", "%2F", ":", "%3A", "~", "%7E").Replace

// Digest stands for a text in a key or an id.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// KeyOfTry counts from 1.
func KeyOfTry(key string, try int) string {
	if try == 1 {
		return key
	}
	return key + "~" + strconv.Itoa(try)
}

// uses is what a scope knows of one name.
type uses struct {
	count int
	// caller is the context of the call that has the last use, until that call returns.
	caller context.Context
}

// NextKey gives the key for the next use of a name. Call `returning` before the caller goes on.
func (s *Scope) NextKey(ctx context.Context, name string, mayWait bool) (key string, returning func(), err error) {
	a := s.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	used := s.names[name]
	switch {
	case s.ended:
		return "", nil, misuse("%q cannot begin inside %q, which has returned", name, s.key)
	// A step that waited inside one that holds room could be waiting for that very room.
	case mayWait && s.holds:
		return "", nil, misuse("%q cannot wait, reserve or join a group inside %q, which has a cost or a group", name, s.step.key)
	// Goroutines come in any order, so on a replay each could get the other's result.
	case used.caller != nil && used.caller.Err() == nil:
		return "", nil, Ambiguity(fmt.Sprintf("two goroutines use the name %q at once: give each its own, or begin them with StartStep", name))
	}
	count := used.count + 1
	if key = name; s.step != nil {
		key = s.key + "/" + name
	}
	if count > 1 {
		key += "#" + strconv.Itoa(count)
	}
	if len(key) > maxKeyBytes {
		return "", nil, misuse("a step's name, with those of the steps around it, may take %d bytes at most", maxKeyBytes)
	}
	if s.names == nil {
		s.names = map[string]uses{}
	}
	s.names[name], a.sinceLastStep = uses{count, ctx}, nil
	// The step may open in a goroutine that has yet to run, and the handler is not idle meanwhile.
	a.changed()
	return key, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if s.names[name].count == count {
			s.names[name] = uses{count: count}
		}
	}, nil
}
