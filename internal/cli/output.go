package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printJSONLine prints one value of a stream.
func printJSONLine[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printAligned lines up the tab-separated cells of neighbouring lines.
func printAligned(out io.Writer, lines []string) error {
	var aligned bytes.Buffer
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, strings.Join(lines, "\n")+"\n")
	if err := errors.Join(err, table.Flush()); err != nil {
		return err
	}
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// oneLine replaces control characters with spaces, so that text from a job, a VM or a cloud cannot break a table or control the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func pluralize(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// screen is what an output can show. It is zero for a pipe or a file.
type screen struct {
	terminal, colour bool
	width, height    int
}

func screenOf(out io.Writer) screen {
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return screen{}
	}
	// If the terminal does not report its size, the output is never truncated.
	width, height, _ := term.GetSize(int(file.Fd()))
	return screen{terminal: true, colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", width: width, height: height}
}

// style is the parameter of a terminal's escape sequence.
type style string

const (
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
)

// colourize must be used only in the last column of a table, because escape sequences would upset the alignment.
func (s screen) colourize(with style, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[0m"
}

// stripColours removes colour codes from a log, unless the output can show them. Ray writes them even to a file.
func (s screen) stripColours(log string) string {
	if s.colour {
		return log
	}
	return fleet.WithoutColours(log)
}

// redraw returns the text that clears the terminal and shows a frame. It truncates a long frame, so that the top stays visible.
func (s screen) redraw(frame string) string {
	const clearScreen = "\x1b[H\x1b[2J"
	if s.width == 0 || s.height == 0 {
		return clearScreen + frame
	}
	lines, rows := strings.SplitAfter(frame, "\n"), 0
	for i, line := range lines {
		if rows += 1 + len([]rune(line))/s.width; rows >= s.height-1 && i < len(lines)-1 {
			return clearScreen + strings.Join(lines[:i], "") + "… and " + pluralize(len(lines)-1-i, "more line") + "\n"
		}
	}
	return clearScreen + frame
}
