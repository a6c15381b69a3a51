package decide

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/services"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// NeedsServe reports whether the cluster has services. Otherwise the loop does not ask Ray's dashboard about Serve.
func (s Snapshot) NeedsServe() bool { return len(s.Specs.Services)+len(s.Ledger.Services) > 0 }

// serveMovesReplicas reports whether Serve would replace the replicas of a draining node.
func (s Snapshot) serveMovesReplicas() bool {
	return s.Serve != nil && s.Serve.Patch == raystate.PatchApplied
}

func (s Snapshot) serveIsChanging() bool {
	return s.Serve != nil && s.Serve.HasDeployment(func(d raystate.Deployment) bool { return d.Unplaced+d.Changing > 0 })
}

// stepServices advances the services.
func stepServices(c *view.Cluster, s Snapshot, up scaleUpResult) services.Output {
	in := services.Input{
		Now: s.Now, Session: s.Ray.Session, HeadVM: s.HeadVM, HeadIP: s.HeadIP, Specs: s.Specs, Records: s.Ledger.Services,
		Serve: s.Serve, Answers: s.Answers.Services, AnsweredAt: s.State.serveAnsweredAt,
	}
	// Ray does not say whose a demand is. While a node boots, a replica may be waiting for that node, and the blocked demand be other work of its shape.
	booting := func(w *view.Worker) bool { return w.Node == nil && !w.Stopped && !w.Ending }
	if len(up.launches.Open) == 0 && !slices.ContainsFunc(c.Workers, booting) {
		in.Blocked = up.plan.Blocked
	}
	return services.Step(in)
}
