//go:build acceptance

package acceptance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const statusType = "data.rayfleet_cluster_status"

// requiredLines are the least that each kind of resource needs.
var requiredLines = map[string][]string{
	"rayfleet_cluster":          {`name = "a"`},
	"rayfleet_node_type":        {`name = "a"`, `cluster = "a.0123456789abcdef"`},
	"rayfleet_worker_group":     {`name = "a"`, `cluster = "a.0123456789abcdef"`, `node_type = "a"`},
	"rayfleet_job":              {`name = "a"`, `cluster = "a.0123456789abcdef"`, `entrypoint = "true"`},
	"rayfleet_capacity_request": {`name = "a"`, `cluster = "a.0123456789abcdef"`, `resources = {}`},
}

func parseHCL(text string) (*hclsyntax.Body, error) {
	file, problems := hclsyntax.ParseConfig([]byte(text), "excerpt", hcl.InitialPos)
	if problems.HasErrors() {
		return nil, problems
	}
	return file.Body.(*hclsyntax.Body), nil
}

// resourceWith returns a resource that has the attributes, written as text, and whatever else it needs.
func resourceWith(kind, name, text string, attributes hclsyntax.Attributes) string {
	missing := slices.DeleteFunc(slices.Clone(requiredLines[kind]), func(line string) bool { return attributes[strings.Fields(line)[0]] != nil })
	return fmt.Sprintf("\nresource %q %q {\n%s\n%s\n}\n", kind, name, text, strings.Join(missing, "\n"))
}

// validateExcerpt takes a whole configuration as it is, and gives anything less the context that it lacks.
// Bare attributes must be valid in the provider block or in one kind of resource.
func (s *fixture) validateExcerpt(text string) error {
	body, err := parseHCL(text)
	if err != nil {
		return err
	}
	candidates := []string{text}
	if len(body.Attributes) > 0 {
		candidates = nil
		for _, kind := range slices.Sorted(maps.Keys(requiredLines)) {
			candidates = append(candidates, resourceWith(kind, "excerpt", text, body.Attributes))
		}
		candidates = append(candidates, "provider \"rayfleet\" {\n"+text+"\n}\n")
	}
	var problems []error
	for _, config := range candidates {
		config, err := inContext(config)
		if err != nil {
			return err
		}
		w := workspace{s, s.TempDir()}
		w.write(config)
		if err = w.validate(); err == nil {
			return nil
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// inContext declares the Rayfleet resources that an excerpt refers to, and makes all else that it lacks an unknown value.
func inContext(text string) (string, error) {
	body, err := parseHCL(text)
	if err != nil {
		return "", err
	}
	// Terraform validates a provider block only if something uses it.
	context := resourceWith("rayfleet_cluster", "uses_the_provider", "", nil)
	declared := declarations(body)
	if declared["terraform"] {
		return text + context, nil
	}
	context += `
variable "unknown" {}
terraform {
  required_providers {
    rayfleet = { source = "rayfleet/rayfleet" }
  }
}
`
	// From the end, so that a replacement moves none of those still to come.
	for _, reference := range slices.Backward(references(body)) {
		kind, name, place := addressOf(reference)
		switch address := kind + "." + name; {
		case declared[address] || slices.Contains([]string{"each", "count", "path", "self", "terraform"}, kind) || name == "":
		case kind == statusType:
			context += fmt.Sprintf("data \"rayfleet_cluster_status\" %q { name = \"a\" }\n", name)
			declared[address] = true
		case strings.Contains(kind, "rayfleet"):
			context += resourceWith(kind, name, "", nil)
			declared[address] = true
		default:
			text = text[:place.Start.Byte] + "var.unknown" + text[place.End.Byte:]
		}
	}
	return text + context, nil
}

// declarations returns the addresses that a body declares, and "terraform" if it has that block.
func declarations(body *hclsyntax.Body) map[string]bool {
	declared := map[string]bool{}
	for _, block := range body.Blocks {
		prefix := map[string]string{"resource": "", "variable": "var.", "data": "data.", "module": "module.", "terraform": "terraform"}[block.Type]
		declared[prefix+strings.Join(block.Labels, ".")] = true
		if block.Type == "locals" {
			for name := range block.Body.Attributes {
				declared["local."+name] = true
			}
		}
	}
	return declared
}

// references returns those of a body in the order of its text.
func references(body *hclsyntax.Body) (found []hcl.Traversal) {
	for _, attribute := range body.Attributes {
		found = append(found, attribute.Expr.Variables()...)
	}
	for _, block := range body.Blocks {
		if block.Type != "lifecycle" {
			found = append(found, references(block.Body)...)
		}
	}
	slices.SortFunc(found, func(a, b hcl.Traversal) int { return a.SourceRange().Start.Byte - b.SourceRange().Start.Byte })
	return found
}

// addressOf returns what a reference names, as in "data.aws_ami" and "ubuntu", and where those words are. A lone word has no name.
func addressOf(reference hcl.Traversal) (kind, name string, place hcl.Range) {
	kind = reference.RootName()
	for _, step := range reference[1:] {
		attribute, ok := step.(hcl.TraverseAttr)
		if !ok {
			break
		}
		if kind != "data" {
			return kind, attribute.Name, hcl.RangeBetween(reference[0].SourceRange(), step.SourceRange())
		}
		kind += "." + attribute.Name
	}
	return kind, "", place
}
