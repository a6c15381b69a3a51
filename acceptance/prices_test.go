//go:build acceptance

package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
)

func TestAPriceThatIsFoundLateKeepsTheRunningNode(t *testing.T) {
	t.Parallel()
	s := newEmulatedFixture(t, "aws")
	ec2 := s.emulator.(*awstest.Emulator)
	s.bootVMs()
	ec2.Fail("GetProducts", slices.Repeat([]awstest.Fault{{Status: http.StatusBadRequest, Code: "AccessDeniedException"}}, 100)...)
	// The node costs 0.096 an hour.
	w := s.newWorkspace(s.cluster("max_hourly_cost = 0.05") + s.group("cpu", s.account.SmallType, "min_replicas = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "A node type has no price")
	worker := s.awaitSize("cpu", 1)[0]
	awaitWarning := func(text string) {
		s.eventually("status warns: "+text, func() bool { return strings.Contains(fmt.Sprint(s.status().Warnings), text) })
	}
	awaitWarning("AccessDeniedException")

	// A new autoscaler does not wait for the next retry.
	ec2.StopFailing("GetProducts")
	s.must(syscall.Kill(s.autoscaler().PID, syscall.SIGKILL))
	awaitWarning("the workers cost 0.0960 an hour")
	w.requireEmptyPlans()
	s.requireNodes("cpu", worker)
}
