package provision

import "reflect"

// lastResult is the latest input and result of a pure function. Demand that waits for a boot or for a limit gives the packer
// the same problem five times a second, and comparing two problems takes far less time than solving one.
type lastResult[In, Out any] struct {
	input  *In
	result Out
}

// of returns the result for an input, and calls solve only if the input is new. Nothing may change the input or the result afterwards.
func (last lastResult[In, Out]) of(input In, solve func(In) Out) lastResult[In, Out] {
	if reflect.DeepEqual(last.input, &input) {
		return last
	}
	return lastResult[In, Out]{&input, solve(input)}
}
