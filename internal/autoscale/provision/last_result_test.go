package provision

import "testing"

func TestOnlyANewInputIsSolved(t *testing.T) {
	var last lastResult[[]int, int]
	calls := 0
	count := func(input []int) int {
		calls++
		return len(input)
	}
	for _, input := range [][]int{nil, nil, {1, 2}, {1, 2}, {1}} {
		if last = last.of(input, count); last.result != len(input) {
			t.Errorf("the result for %v is %d", input, last.result)
		}
	}
	if calls != 3 {
		t.Errorf("solved %d times, want 3", calls)
	}
}
