package gcptest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const computeRoot = "/compute/v1/"

// discovery is Google's description of an API.
type discovery struct {
	Parameters map[string]*schema
	Schemas    map[string]*schema
	Resources  map[string]apiResource
}

type apiResource struct {
	Methods   map[string]*apiMethod
	Resources map[string]apiResource
}

type apiMethod struct {
	ID, Path, HTTPMethod string
	Parameters           map[string]*schema
	Request              *schema
}

type schema struct {
	Ref                         string `json:"$ref"`
	Type, Format, Pattern       string
	Enum                        []string
	Properties                  map[string]*schema
	Items, AdditionalProperties *schema
}

var (
	loadDiscovery        = sync.OnceValues(func() (*discovery, error) { return readDiscovery("compute") })
	loadBillingDiscovery = sync.OnceValues(func() (*discovery, error) { return readDiscovery("cloudbilling") })
)

// readDiscovery reads a service's document from the module version that the project requires.
func readDiscovery(service string) (*discovery, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		return nil, fmt.Errorf("finding google.golang.org/api with go list: %w", err)
	}
	data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), service, "v1", service+"-api.json"))
	if err != nil {
		return nil, err
	}
	var api discovery
	return &api, json.Unmarshal(data, &api)
}

// find returns a request's method and path parameters. A literal segment beats a parameter.
func (d *discovery) find(r *http.Request) (best *apiMethod, params map[string]string) {
	segments := strings.Split(strings.TrimPrefix(r.URL.Path, computeRoot), "/")
	for _, resource := range d.Resources {
		for _, method := range resource.Methods {
			if method.HTTPMethod != r.Method || strings.Count(method.Path, "/") != len(segments)-1 {
				continue
			}
			if found, ok := matchPath(method.Path, segments); ok && (best == nil || len(found) < len(params)) {
				best, params = method, found
			}
		}
	}
	return best, params
}

func matchPath(template string, segments []string) (map[string]string, bool) {
	params := map[string]string{}
	for i, part := range strings.Split(template, "/") {
		if strings.HasPrefix(part, "{") && segments[i] != "" {
			params[strings.Trim(part, "{+}")] = segments[i]
		} else if part != segments[i] {
			return nil, false
		}
	}
	return params, true
}

func (d *discovery) checkRequest(method *apiMethod, c call) error {
	var errs []error
	for name, value := range c.path {
		errs = append(errs, method.Parameters[name].checkText(name, value))
	}
	for name := range c.query {
		parameter := method.Parameters[name]
		if parameter == nil {
			parameter = d.Parameters[name]
		}
		if parameter == nil {
			return fmt.Errorf("there is no parameter %s", name)
		}
		errs = append(errs, parameter.checkText(name, c.query.Get(name)))
	}
	if method.Request != nil {
		errs = append(errs, d.checkValue("body", method.Request, c.body))
	} else if len(c.body) > 0 {
		errs = append(errs, errors.New("the method takes no body"))
	}
	return errors.Join(errs...)
}

func (d *discovery) checkValue(at string, s *schema, value json.RawMessage) error {
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	var err error
	switch s.Type {
	case "object":
		return d.checkObject(at, s, value)
	case "array":
		var items []json.RawMessage
		if err = json.Unmarshal(value, &items); err == nil {
			for i, item := range items {
				err = errors.Join(err, d.checkValue(fmt.Sprintf("%s[%d]", at, i), s.Items, item))
			}
			return err
		}
	case "string":
		var text string
		if err = json.Unmarshal(value, &text); err == nil {
			return s.checkText(at, text)
		}
	case "boolean":
		err = json.Unmarshal(value, new(bool))
	case "integer":
		err = json.Unmarshal(value, new(int64))
	case "number":
		err = json.Unmarshal(value, new(float64))
	}
	if err != nil {
		return fmt.Errorf("%s is no %s: %w", at, s.Type, err)
	}
	return nil
}

func (d *discovery) checkObject(at string, s *schema, value json.RawMessage) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return fmt.Errorf("%s is no object: %w", at, err)
	}
	var errs []error
	for name, field := range fields {
		property := s.Properties[name]
		if property == nil {
			property = s.AdditionalProperties
		}
		if property == nil {
			return fmt.Errorf("%s has no field %s", at, name)
		}
		errs = append(errs, d.checkValue(at+"."+name, property, field))
	}
	return errors.Join(errs...)
}

func (s *schema) checkText(at, text string) error {
	if len(s.Enum) > 0 && !slices.Contains(s.Enum, text) {
		return fmt.Errorf("%s is %q, and not one of %v", at, text, s.Enum)
	}
	if _, err := strconv.ParseInt(text, 10, 64); err != nil && (s.Format == "int64" || s.Type == "integer") {
		return fmt.Errorf("%s is %q, and not an integer", at, text)
	}
	if s.Pattern != "" {
		if matched, err := regexp.MatchString("^(?:"+s.Pattern+")$", text); err != nil || !matched {
			return errors.Join(err, fmt.Errorf("%s is %q, which does not match %s", at, text, s.Pattern))
		}
	}
	return nil
}

var maskToken = regexp.MustCompile(`\w+|.`)

// checkMask checks that a partial response's mask, such as a/b,c(d,e), names only fields that the response has.
func (d *discovery) checkMask(response *schema, mask string) error {
	parents, current := []*schema{response}, response
	for _, token := range maskToken.FindAllString(mask, -1) {
		switch token {
		case "/":
		case "(":
			parents = append(parents, current)
		case ")":
			if parents = parents[:len(parents)-1]; len(parents) == 0 {
				return fmt.Errorf("the mask %s has too many closing brackets", mask)
			}
		case ",":
			current = parents[len(parents)-1]
		default:
			object := d.Schemas[cmp.Or(current.Items, current).Ref]
			if object == nil || object.Properties[token] == nil {
				return fmt.Errorf("the mask %s names %s, which is not a field there", mask, token)
			}
			current = object.Properties[token]
		}
	}
	if len(parents) > 1 {
		return fmt.Errorf("the mask %s lacks a closing bracket", mask)
	}
	return nil
}
