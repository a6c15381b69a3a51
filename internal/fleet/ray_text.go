package fleet

import (
	"regexp"
	"strings"
)

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// WithoutColours removes the colour codes that Ray puts in its logs and errors.
func WithoutColours(text string) string { return colourCode.ReplaceAllString(text, "") }

// LastLine returns the end of a message, which in a Python traceback is the exception.
func LastLine(message string) string {
	message = strings.TrimSpace(message)
	return message[strings.LastIndex(message, "\n")+1:]
}
