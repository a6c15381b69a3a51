package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Error is a mistake at a position in a scenario. Lines and columns count from 1, columns in characters.
type Error struct {
	Line, Column int
	// Path names the value, as in groups[2].resources.CPU. It is empty for the file as a whole.
	Path    string
	Message string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Message)
	}
	return fmt.Sprintf("line %d, column %d: %s: %s", e.Line, e.Column, e.Path, e.Message)
}

func errorAt(text []byte, offset int64, at jsontext.Pointer, message string) *Error {
	before := text[:min(int(offset), len(text))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	var path strings.Builder
	for token := range at.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	return &Error{
		Line:    bytes.Count(before, []byte("\n")) + 1,
		Column:  utf8.RuneCount(before[lineStart:]) + 1,
		Path:    strings.TrimPrefix(path.String(), "."),
		Message: message,
	}
}

// offsetOf finds where a value starts, or the nearest value around it if it is absent.
func offsetOf(text []byte, at jsontext.Pointer) int64 {
	var offset int64
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		end := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return offset
		}
		if token.Kind() != '}' && token.Kind() != ']' && decoder.StackPointer().Contains(at) {
			offset = int64(len(text) - len(bytes.TrimLeft(text[end:], " \t\r\n,:")))
			if decoder.StackPointer() == at {
				return offset
			}
		}
	}
}

// describe puts a decoder's error in the user's terms, without Go's types.
func describe(text []byte, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return errorAt(text, syntax.ByteOffset, syntax.JSONPointer, "this key is given twice")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errorAt(text, int64(len(text)), "", "the file ends before its JSON does")
		default:
			return errorAt(text, syntax.ByteOffset, "", fmt.Sprintf("not valid JSON: %v", syntax.Err))
		}
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	var message string
	switch {
	case errors.Is(err, json.ErrUnknownName):
		message = "unknown key; the keys here are " + strings.Join(keysOf(semantic.GoType), ", ")
	case semantic.Err != nil:
		message = semantic.Err.Error()
	default:
		message = fmt.Sprintf("expected %s, found %s", typeName(semantic.GoType), kindName(semantic.JSONKind))
	}
	return errorAt(text, semantic.ByteOffset, semantic.JSONPointer, message)
}

func keysOf(object reflect.Type) []string {
	var keys []string
	for field := range object.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	default:
		return "an object"
	}
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '[':
		return "a list"
	case '{':
		return "an object"
	case '"':
		return "a string"
	case '0':
		return "a number"
	default:
		return kind.String()
	}
}
