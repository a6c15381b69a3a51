package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// A plan for a large cluster has thousands of placements, which would bury the rest.
const maxPlacementsShown = 50

func newSimulateCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "simulate [--json] FILE",
		Short: "Show what the autoscaler would launch for a scenario",
		Long: "Simulate reads a scenario, and prints the nodes that the autoscaler would launch and what they cost.\n" +
			"It also shows where each demand would run, and why any demand would be unmet.\n" +
			"It launches nothing. If FILE is -, it reads standard input.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			problem, err := readScenario(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			start := time.Now()
			plan := binpack.Pack(problem)
			plan.Unmet = binpack.MarkInfeasible(problem, plan.Unmet)
			run := simulation{problem: problem, plan: plan, took: time.Since(start)}
			if forRay := binpack.PackForRay(problem); !maps.Equal(forRay.Offerings, plan.Offerings) {
				run.forRay = &simulation{problem: problem, plan: forRay}
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), run.document())
			}
			return run.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole plan as JSON")
	return cmd
}

func readScenario(path string, stdin io.Reader) (binpack.Problem, error) {
	if path == "-" {
		return scenario.Parse(stdin)
	}
	return scenario.ReadFile(path)
}

type simulation struct {
	problem binpack.Problem
	plan    binpack.Plan
	took    time.Duration
	// forRay is set if the autoscaler would launch other nodes, to allow for how Ray places tasks.
	forRay *simulation
}

type simulationDocument struct {
	Launch      map[string]int       `json:"launch"`
	Offerings   []simulatedLaunch    `json:"offerings,omitempty"`
	HourlyCost  float64              `json:"hourly_cost"`
	Placements  []simulatedPlacement `json:"placements"`
	Unmet       []simulatedUnmet     `json:"unmet"`
	PlanSeconds float64              `json:"plan_seconds"`
	ForRay      []simulatedLaunch    `json:"for_ray,omitempty"`
}

// simulatedOffering has only a group if that group has no instance types.
type simulatedOffering struct {
	Group        string `json:"group"`
	InstanceType string `json:"instance_type,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Market       string `json:"market,omitempty"`
}

type simulatedLaunch struct {
	simulatedOffering
	Nodes       int      `json:"nodes"`
	HourlyPrice *float64 `json:"hourly_price,omitempty"`
}

type simulatedPlacement struct {
	simulatedOffering
	Running *int           `json:"running,omitempty"`
	Nodes   int            `json:"nodes"`
	Demands map[string]int `json:"demands"`
	Bundles map[string]int `json:"bundles,omitempty"`
}

// simulatedUnmet has exactly one of Demand, PlacementGroup, CapacityConstraint and Minimum.
type simulatedUnmet struct {
	Demand             *int              `json:"demand,omitempty"`
	PlacementGroup     *int              `json:"gang,omitempty"`
	CapacityConstraint *int              `json:"floor,omitempty"`
	Minimum            *int              `json:"minimum,omitempty"`
	Count              int               `json:"count"`
	Reason             scheduling.Reason `json:"reason"`
	Detail             string            `json:"detail"`
	Infeasible         bool              `json:"infeasible"`
}

func (s simulation) document() simulationDocument {
	document := simulationDocument{
		Launch: s.plan.Launch, HourlyCost: roundCost(s.plan.HourlyCost), PlanSeconds: s.took.Seconds(),
		Placements: []simulatedPlacement{}, Unmet: []simulatedUnmet{},
	}
	if s.hasOfferings() {
		document.Offerings = s.launches()
	}
	if s.forRay != nil {
		document.ForRay = s.forRay.launches()
	}
	for _, p := range s.plan.Placements {
		placement := simulatedPlacement{simulatedOffering: simulatedOffering(p.Offering), Nodes: p.Count, Demands: map[string]int{}, Bundles: map[string]int{}}
		if p.Node != binpack.NewNodes {
			placement.Group, placement.Running = p.Group, &p.Node
		}
		for _, share := range p.Demands {
			placement.Demands[strconv.Itoa(share.Demand)] += share.Count
		}
		for _, share := range p.Bundles {
			placement.Bundles[fmt.Sprintf("%d.%d", share.PlacementGroup, share.Bundle)] += share.Count
		}
		document.Placements = append(document.Placements, placement)
	}
	for _, u := range s.plan.Unmet {
		unmet := simulatedUnmet{Count: u.Count, Reason: u.Reason, Detail: u.Detail, Infeasible: u.Infeasible}
		switch u.Kind {
		case binpack.KindDemand:
			unmet.Demand = &u.Index
		case binpack.KindPlacementGroup:
			unmet.PlacementGroup = &u.Index
		case binpack.KindCapacityConstraint:
			unmet.CapacityConstraint = &u.Index
		case binpack.KindMinimum:
			unmet.Minimum = &u.Index
		}
		document.Unmet = append(document.Unmet, unmet)
	}
	return document
}

func (s simulation) hasOfferings() bool {
	return slices.ContainsFunc(s.problem.Groups, func(g binpack.Group) bool { return len(g.InstanceTypes) > 0 })
}

func (s simulation) launches() (launches []simulatedLaunch) {
	for _, id := range slices.SortedFunc(maps.Keys(s.plan.Offerings), binpack.OfferingID.Compare) {
		launches = append(launches, simulatedLaunch{simulatedOffering(id), s.plan.Offerings[id], s.problem.NewNode(id).HourlyPrice})
	}
	return launches
}

// groupCells returns the first cells of a row. A scenario with offerings has one more column.
func (s simulation) groupCells(group, offering string) string {
	if !s.hasOfferings() {
		return "  " + group
	}
	return "  " + group + "\t" + cmp.Or(offering, "-")
}

func (o simulatedOffering) describe() string {
	return strings.Join(strings.Fields(o.InstanceType+" "+o.Zone+" "+o.Market), " ")
}

// roundCost drops the noise that summing floats leaves.
func roundCost(cost float64) float64 { return math.Round(cost*1e9) / 1e9 }

func (s simulation) print(out io.Writer) error {
	lines := slices.Concat(s.launchLines(), s.placementLines(), s.unmetLines())
	if s.forRay != nil {
		lines = append(lines, "", "Ray is likely to place the tasks differently, so the autoscaler would use this plan instead.")
		lines = append(lines, s.forRay.launchLines()...)
	}
	lines = append(lines, "", fmt.Sprintf("Planned in %s.", s.took.Round(time.Microsecond)))
	return printAligned(out, lines)
}

func (s simulation) launchLines() []string {
	if len(s.plan.Launch) == 0 {
		return []string{"Launch nothing."}
	}
	var rows []string
	nodes, unpriced := 0, 0
	for _, launch := range s.launches() {
		count, cost := launch.Nodes, "no price"
		if price := launch.HourlyPrice; price != nil {
			cost = fmt.Sprintf("%.3f", *price*float64(count))
		} else {
			unpriced += count
		}
		nodes += count
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s", s.groupCells(launch.Group, launch.describe()), count, cost))
	}
	title := fmt.Sprintf("Launch %d, for %.3f an hour", nodes, s.plan.HourlyCost)
	if unpriced == nodes {
		title = fmt.Sprintf("Launch %d", nodes)
	} else if unpriced > 0 {
		title += fmt.Sprintf(" and %d without a price", unpriced)
	}
	return append([]string{title + ":", s.groupCells("GROUP", "OFFERING") + "\tNODES\tHOURLY COST"}, rows...)
}

func (s simulation) placementLines() []string {
	if len(s.plan.Placements) == 0 {
		return nil
	}
	lines := []string{"", "Placements:", s.groupCells("GROUP", "OFFERING") + "\tNODES\tEACH HOLDS"}
	for i, p := range s.plan.Placements {
		if i == maxPlacementsShown {
			return append(lines, fmt.Sprintf("  and %d more, which --json lists", len(s.plan.Placements)-i))
		}
		nodes := fmt.Sprintf("%d new", p.Count)
		if p.Node != binpack.NewNodes {
			nodes = fmt.Sprintf("%d of nodes[%d]", p.Count, p.Node)
		}
		var holds []string
		for _, share := range p.Demands {
			holds = append(holds, fmt.Sprintf("%d of demand %d", share.Count, share.Demand))
		}
		for _, share := range p.Bundles {
			holds = append(holds, fmt.Sprintf("%d of bundle %d.%d", share.Count, share.PlacementGroup, share.Bundle))
		}
		group := s.groupCells(cmp.Or(p.Group, "-"), simulatedOffering(p.Offering).describe())
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", group, nodes, strings.Join(holds, ", ")))
	}
	return lines
}

func (s simulation) unmetLines() []string {
	if len(s.plan.Unmet) == 0 {
		return nil
	}
	lines := []string{"", "Unmet:", "  WHAT\tCOUNT\tREASON\tCAN FIT\tDETAIL"}
	for _, u := range s.plan.Unmet {
		what := fmt.Sprintf("%s %d", u.Kind, u.Index)
		switch u.Kind {
		case binpack.KindDemand:
			what += " (" + s.problem.Demands[u.Index].Shape() + ")"
		case binpack.KindMinimum:
			what = "minimum of " + s.problem.Groups[u.Index].Name
		}
		canFit := "later"
		if u.Infeasible {
			canFit = "never"
		}
		lines = append(lines, fmt.Sprintf("  %s\t%d\t%s\t%s\t%s", what, u.Count, u.Reason, canFit, u.Detail))
	}
	return lines
}
