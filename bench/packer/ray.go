package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

//go:embed ray_scheduler.py
var rayScheduler string

// The types below are those of ray_scheduler.py.
type (
	rayProblem struct {
		Groups          []rayGroup          `json:"groups"`
		Nodes           []rayNode           `json:"nodes"`
		Demands         []rayDemand         `json:"demands"`
		PlacementGroups []rayPlacementGroup `json:"placement_groups"`
		MaxWorkers      *int                `json:"max_workers"`
	}
	rayGroup struct {
		Name      string               `json:"name"`
		Resources scheduling.Resources `json:"resources"`
		Labels    scheduling.Labels    `json:"labels"`
		Min       int                  `json:"min"`
		Max       int                  `json:"max"`
	}
	rayNode struct {
		Group     string               `json:"group"`
		Count     int                  `json:"count"`
		Total     scheduling.Resources `json:"total"`
		Available scheduling.Resources `json:"available"`
		Labels    scheduling.Labels    `json:"labels"`
	}
	rayDemand struct {
		Resources scheduling.Resources `json:"resources"`
		Count     int                  `json:"count"`
		Selectors [][]rayConstraint    `json:"selectors"`
	}
	rayConstraint struct {
		Key     string   `json:"key"`
		Negated bool     `json:"negated"`
		Values  []string `json:"values"`
	}
	rayPlacementGroup struct {
		Strategy scheduling.Strategy `json:"strategy"`
		Bundles  []rayDemand         `json:"bundles"`
	}
	rayResult struct {
		Version  string         `json:"version"`
		Finished bool           `json:"finished"`
		Seconds  float64        `json:"seconds"`
		Launch   map[string]int `json:"launch"`
		Unmet    int            `json:"unmet"`
	}
)

var errNotForRay = errors.New("skipping Ray: the comparison does not support instance types, capacity constraints, max_resources or max_hourly_cost")

// runRay plans a problem with Ray's scheduler, and stops it after the time limit.
func runRay(python string, limit time.Duration, p binpack.Problem) (rayResult, error) {
	hasTypes := slices.ContainsFunc(p.Groups, func(g binpack.Group) bool { return len(g.InstanceTypes) > 0 })
	if hasTypes || len(p.CapacityConstraints) > 0 || len(p.Limits.MaxResources) > 0 || p.Limits.MaxHourlyCost != nil {
		return rayResult{}, errNotForRay
	}
	// Unlike encoding/json this writes nil slices and maps as empty ones, so the Python script need not check for None.
	input, err := json.Marshal(forRay(p))
	if err != nil {
		return rayResult{}, err
	}
	cmd := exec.Command(python, "-c", rayScheduler, "--limit", strconv.FormatFloat(limit.Seconds(), 'f', -1, 64))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return rayResult{}, fmt.Errorf("running Ray's scheduler with %s: %w", python, err)
	}
	var result rayResult
	err = json.Unmarshal(output, &result)
	return result, err
}

func forRay(p binpack.Problem) rayProblem {
	r := rayProblem{MaxWorkers: p.Limits.MaxWorkers, Demands: demandsForRay(p, p.Demands)}
	for _, g := range p.Groups {
		group := rayGroup{g.Name, g.Resources, g.Labels, g.Min, g.Max}
		if g.Blocked != "" {
			group.Min, group.Max = 0, g.Staying
		}
		r.Groups = append(r.Groups, group)
	}
	for _, n := range p.Nodes {
		r.Nodes = append(r.Nodes, rayNode{n.Group, n.Count, n.Total, n.Available, n.Labels})
	}
	for _, g := range p.PlacementGroups {
		r.PlacementGroups = append(r.PlacementGroups, rayPlacementGroup{g.Strategy, demandsForRay(p, g.Bundles)})
	}
	return r
}

func demandsForRay(p binpack.Problem, demands []scheduling.Demand) []rayDemand {
	var translated []rayDemand
	for _, d := range demands {
		demand := rayDemand{Resources: d.Resources, Count: d.Count}
		for _, selector := range d.Selectors {
			var constraints []rayConstraint
			for _, c := range selector {
				if len(c.Values) == 0 {
					c.Values = valuesOf(p, c.Key) // Ray has no exists()
				}
				constraints = append(constraints, rayConstraint{c.Key, c.Negated, c.Values})
			}
			demand.Selectors = append(demand.Selectors, constraints)
		}
		translated = append(translated, demand)
	}
	return translated
}

func valuesOf(p binpack.Problem, key string) []string {
	var values []string
	note := func(labels scheduling.Labels) {
		if value, found := labels[key]; found {
			values = append(values, value)
		}
	}
	for _, g := range p.Groups {
		note(g.Labels)
	}
	for _, n := range p.Nodes {
		note(n.Labels)
	}
	slices.Sort(values)
	return slices.Compact(values)
}
