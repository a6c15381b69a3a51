package fleet

import "strings"

// OptionValue returns the value of a command's option that is written as one word or as two.
func OptionValue(options []string, name string) (value string, given bool) {
	for i, option := range options {
		if rest, ok := strings.CutPrefix(option, name+"="); ok {
			value, given = rest, true
		} else if option == name && i+1 < len(options) {
			value, given = options[i+1], true
		}
	}
	return value, given
}
