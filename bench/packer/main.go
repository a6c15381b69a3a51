// Command packer measures Rayfleet's packer beside the installed Ray's
// ResourceDemandScheduler, on generated scenarios and on any files given.
//
//	go run ./bench/packer [flags] [SCENARIO.json ...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario/generate"
)

var (
	python   = flag.String("python", "python3", "a Python that has Ray")
	rayLimit = flag.Duration("ray-limit", 30*time.Second, "give up on Ray after this long on one scenario; 0 leaves Ray out")
	runs     = flag.Int("runs", 5, "how many times Rayfleet's packer runs; the median time is reported")
	seed     = flag.Uint64("seed", 1, "the seed of the generated scenarios")
	subsets  = flag.Int("subsets", 0, "in place of Ray, compare with this many subsets of 26 instance types, of each kind of subset")
	kinds    = flag.String("generate", "all", "a comma-separated list of the scenarios to generate, or all, or none")
)

type benchmark struct {
	name string
	load func() (binpack.Problem, error)
}

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "packer:", err)
		os.Exit(1)
	}
}

func run(files []string) error {
	benchmarks, err := generated(*kinds)
	if err != nil {
		return err
	}
	for _, path := range files {
		benchmarks = append(benchmarks, benchmark{filepath.Base(path), func() (binpack.Problem, error) { return scenario.ReadFile(path) }})
	}
	if *subsets > 0 {
		return compareSubsets(benchmarks)
	}
	printRow("scenario", "cost", "nodes", "unmet", "time", "allocated", "Ray's cost", "nodes", "unmet", "time", "speed-up")
	printRow(slices.Repeat([]string{"---"}, 11)...)
	rayVersion := "not run"
	for _, b := range benchmarks {
		problem, err := b.load()
		if err != nil {
			return err
		}
		ours := measure(problem)
		row := slices.Concat([]string{b.name}, ours.cells(problem), []string{fmt.Sprintf("%.0f MB", ours.megabytes)})
		rays := []string{"", "", "", "", ""}
		if *rayLimit > 0 {
			switch result, err := runRay(*python, *rayLimit, problem); {
			case errors.Is(err, errNotForRay):
				fmt.Fprintf(os.Stderr, "%s: %v\n", b.name, err)
			case err != nil:
				return err
			default:
				rays, rayVersion = rayCells(result, ours.took, problem), result.Version
			}
		}
		printRow(append(row, rays...)...)
	}
	fmt.Printf("\nRay %s, %s, %s/%s, %d cores, seed %d\n", rayVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *seed)
	return nil
}

func generated(list string) ([]benchmark, error) {
	var all, chosen []benchmark
	var names []string
	for _, kind := range generate.Kinds() {
		all = append(all, benchmark{kind.Name, func() (binpack.Problem, error) { return kind.Draw(*seed), nil }})
		names = append(names, kind.Name)
	}
	switch list {
	case "all":
		return all, nil
	case "none":
		return nil, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("no kind of scenario is named %q; there are %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

type measurement struct {
	launch    map[binpack.OfferingID]int
	unmet     int
	took      time.Duration
	megabytes float64
}

func measure(p binpack.Problem) measurement {
	var plan binpack.Plan
	var before, after runtime.MemStats
	times := make([]time.Duration, max(1, *runs))
	for i := range times {
		runtime.GC()
		runtime.ReadMemStats(&before)
		start := time.Now()
		plan = binpack.Pack(p)
		times[i] = time.Since(start)
		runtime.ReadMemStats(&after)
	}
	slices.Sort(times)
	m := measurement{launch: plan.Offerings, took: times[len(times)/2], megabytes: float64(after.TotalAlloc-before.TotalAlloc) / 1e6}
	for _, u := range plan.Unmet {
		m.unmet += u.Count
	}
	return m
}

func (m measurement) cells(p binpack.Problem) []string {
	var launched binpack.Usage
	for _, id := range slices.SortedFunc(maps.Keys(m.launch), binpack.OfferingID.Compare) {
		launched.Add(m.launch[id], nil, p.NewNode(id).HourlyPrice)
	}
	took := fmt.Sprintf("%.2f ms", m.took.Seconds()*1000)
	if m.took >= time.Second {
		took = fmt.Sprintf("%.2f s", m.took.Seconds())
	}
	return []string{fmt.Sprintf("%.2f", launched.HourlyCost), fmt.Sprint(launched.Workers), fmt.Sprint(m.unmet), took}
}

func rayCells(r rayResult, ours time.Duration, p binpack.Problem) []string {
	speedUp := fmt.Sprintf("%.0f ×", r.Seconds/ours.Seconds())
	if !r.Finished {
		return []string{"", "", "", fmt.Sprintf("> %g s", r.Seconds), "> " + speedUp}
	}
	rays := measurement{launch: map[binpack.OfferingID]int{}, unmet: r.Unmet, took: time.Duration(r.Seconds * float64(time.Second))}
	for group, count := range r.Launch {
		rays.launch[binpack.OfferingID{Group: group}] = count
	}
	return append(rays.cells(p), speedUp)
}

// printRow writes Markdown, a row at a time since Ray can take minutes over one.
func printRow(cells ...string) {
	fmt.Printf("| %-16s |", cells[0])
	for _, cell := range cells[1:] {
		fmt.Printf(" %10s |", cell)
	}
	fmt.Println()
}
