package binpack

import "math/bits"

// bitset is a set of small integers. Both operands of an operation must have the same length.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (s bitset) has(n int) bool { return s[n>>6]&(1<<(n&63)) != 0 }
func (s bitset) add(n int)      { s[n>>6] |= 1 << (n & 63) }
func (s bitset) flip(n int)     { s[n>>6] ^= 1 << (n & 63) }
func (s bitset) remove(n int)   { s[n>>6] &^= 1 << (n & 63) }

func (s bitset) size() (members int) {
	for _, word := range s {
		members += bits.OnesCount64(word)
	}
	return members
}

func (s bitset) intersect(other bitset) {
	for i := range s {
		s[i] &= other[i]
	}
}

func (s bitset) union(other bitset) {
	for i := range s {
		s[i] |= other[i]
	}
}

// complement turns the set into the other numbers below size.
func (s bitset) complement(size int) {
	for i := range s {
		s[i] = ^s[i]
	}
	if unused := len(s)*64 - size; unused > 0 {
		s[len(s)-1] &= ^uint64(0) >> unused
	}
}

// members yields the numbers in ascending order.
func (s bitset) members(yield func(int) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(i<<6 + bits.TrailingZeros64(word)) {
				return
			}
		}
	}
}
