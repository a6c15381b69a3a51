package fleet

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// SameDocument reports whether two values would be stored alike.
func SameDocument[T any](a, b T) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	encodedA, errA := json.Marshal(a)
	encodedB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}
