package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// eventPrinter prints the events that it has not seen and that pass its filters.
type eventPrinter struct {
	asJSON                    bool
	since                     sinceFlag
	group, node, job, service string

	last             fleet.Event
	printed, damaged bool
}

func newEventsCommand() *cobra.Command {
	var (
		finder    clusterFinder
		printer   eventPrinter
		following bool
	)
	cmd := &cobra.Command{
		Use:   "events [--follow] [--json] NAME",
		Short: "Show each launch, boot, drain, termination and failure, with its reason",
		Long: fmt.Sprintf("Events shows what the autoscaler did and why, and what happened on the nodes, oldest first.\n"+
			"The store keeps the last %d events, so this works even if the head is not running.", fleet.MaxEvents),
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := finder.findInStore(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			err = follow(cmd, cluster, func(ctx context.Context) (bool, error) { return !following, printer.printNew(ctx, cmd, cluster) })
			if err == nil && !printer.printed {
				cmd.PrintErrf("Cluster %s has no matching events.\n", args[0])
			}
			return err
		},
	}
	finder.attach(cmd)
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "keep printing new events")
	cmd.Flags().BoolVar(&printer.asJSON, "json", false, "print each event as a line of JSON")
	cmd.Flags().Var(&printer.since, "since", "show only events newer than this: an age such as 2h or 7d, or a date")
	cmd.Flags().StringVar(&printer.group, "group", "", "show only the events of this group")
	cmd.Flags().StringVar(&printer.node, "node", "", "show only the events of this node")
	cmd.Flags().StringVar(&printer.job, "job", "", "show only the events of this job")
	cmd.Flags().StringVar(&printer.service, "service", "", "show only the events of this service")
	finder.completeFlag(cmd, "service", serviceNames)
	finder.completeFlag(cmd, "group", groupNames)
	finder.completeFlag(cmd, "node", eventNodes)
	finder.completeFlag(cmd, "job", jobNames)
	return cmd
}

func (p *eventPrinter) printNew(ctx context.Context, cmd *cobra.Command, cluster lifecycle.Cluster) error {
	events, err := cluster.Events(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	if err != nil && !p.damaged {
		cmd.PrintErrln("Warning: events may be missing:", err)
	}
	p.damaged = err != nil
	for _, event := range p.unseen(events) {
		if dropped := event.Number - p.last.Number - 1; dropped > 0 && event.At.After(p.since.Time) {
			cmd.PrintErrf("(%s omitted here: the store keeps only the latest)\n", pluralize(int(dropped), "event"))
		}
		if p.last = event; !p.matches(event) {
			continue
		}
		if err := p.print(cmd.OutOrStdout(), event); err != nil {
			return err
		}
	}
	return nil
}

// unseen returns the events after the last one printed. It compares both number and time, because numbers
// restart if the event log was damaged, and a new head's clock may be behind the old one's.
func (p *eventPrinter) unseen(events []fleet.Event) []fleet.Event {
	i := slices.IndexFunc(events, func(event fleet.Event) bool { return event.Number == p.last.Number && event.At.Equal(p.last.At) })
	if i >= 0 {
		return events[i+1:]
	}
	return slices.DeleteFunc(events, func(event fleet.Event) bool { return event.Number <= p.last.Number && !event.At.After(p.last.At) })
}

func (p *eventPrinter) matches(event fleet.Event) bool {
	is := func(wanted, value string) bool { return cmp.Or(wanted, value) == value }
	return !event.At.Before(p.since.Time) && is(p.group, event.Group) && is(p.node, event.Node) && is(p.job, event.Job) && is(p.service, event.Service)
}

func (p *eventPrinter) print(out io.Writer, event fleet.Event) error {
	if p.printed = true; p.asJSON {
		return printJSONLine(out, event)
	}
	// The width is fixed, because later events must line up with those already printed. It is that of the longest kind.
	what := fmt.Sprintf("%-21s", oneLine(event.What()))
	if event.Failed() {
		what = screenOf(out).colourize(red, what)
	}
	about := strings.TrimSuffix(oneLine(event.Subject()+": "+event.Reason), ": ")
	_, err := fmt.Fprintf(out, "%s  %s  %s\n", event.At.UTC().Format(time.RFC3339), what, strings.TrimPrefix(about, ": "))
	return err
}
