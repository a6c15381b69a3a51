package provider

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// objectName is a resource's type and import ID.
type objectName struct{ typeName, path string }

// plannedObjects compares the plans of one run's resources, which Terraform makes one at a time and in no fixed order.
// Of two plans that clash, the later one reports it.
type plannedObjects struct {
	mutex  sync.Mutex
	byName map[objectName]objectPlans
	// applying is set by the run's first write. Terraform plans again during an apply, and with create_before_destroy
	// that includes the deletion of a tainted resource whose name it has just created.
	applying atomic.Bool
}

// objectPlans is what a run plans for one name.
type objectPlans struct {
	// kept and deleted are keyed by id and creation_id.
	kept, deleted map[string]bool
	created       bool
}

// knownText returns "" for an attribute that is null, unknown or not there.
func knownText(object tftypes.Value, attribute string) (text string) {
	if value := rawAttribute(object, attribute); value.IsKnown() && !value.IsNull() {
		// Only attributes that are strings are asked for.
		_ = value.As(&text)
	}
	return text
}

// nameIn returns the name of a state or a plan. Its path is empty if that is not known yet.
func nameIn(typeName string, object tftypes.Value) objectName {
	name := knownText(object, "name")
	if typeName == clusterType || name == "" {
		return objectName{typeName, name}
	}
	for _, attribute := range []string{"effective_cluster", "cluster"} {
		if cluster, err := fleet.ParseClusterRef(knownText(object, attribute)); err == nil {
			return objectName{typeName, cluster.Name + "/" + name}
		}
	}
	return objectName{typeName, ""}
}

// checkAgainstOtherPlans refuses to delete an object that another resource keeps, and warns if one is deleted only to be created again.
func (c *connection) checkAgainstOtherPlans(typeName string, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if c == nil {
		return
	}
	c.planned.mutex.Lock()
	defer c.planned.mutex.Unlock()
	record := func(name objectName, edit func(*objectPlans)) {
		if name.path == "" {
			return
		}
		plans := c.planned.byName[name]
		edit(&plans)
		c.planned.byName[name] = plans
		plans.report(name, c.planned.applying.Load(), resp)
	}
	before := nameIn(typeName, req.State.Raw)
	creation := map[string]bool{knownText(req.State.Raw, "id") + " " + knownText(req.State.Raw, "creation_id"): true}
	if knownText(req.Plan.Raw, "name") == knownText(req.State.Raw, "name") {
		record(before, func(plans *objectPlans) { plans.kept = fleet.Merge(plans.kept, creation) })
		return
	}
	record(before, func(plans *objectPlans) { plans.deleted = fleet.Merge(plans.deleted, creation) })
	// Terraform plans a replacement a second time with no state, but drops the warnings of that plan.
	record(nameIn(typeName, req.Plan.Raw), func(plans *objectPlans) { plans.created = true })
}

func (p objectPlans) report(name objectName, applying bool, resp *resource.ModifyPlanResponse) {
	noun := nounOf(name.typeName)
	for creation := range p.deleted {
		if p.kept[creation] {
			resp.Diagnostics.AddError("The plan would delete a "+noun+" that is still declared", fmt.Sprintf(
				"The state has two resources for the %s %s. The plan keeps one and destroys the other, and that would delete the %[1]s itself. "+
					"Find both with terraform state list. Remove from the state the one that no longer has this name in the configuration:\n\n  terraform state rm %[3]s.EXAMPLE",
				noun, name.path, name.typeName))
			return
		}
	}
	if p.created && len(p.deleted) > 0 && !applying {
		resp.Diagnostics.AddWarning("The "+noun+" "+name.path+" will be deleted and created again", fmt.Sprintf(
			"The plan destroys one resource with this name and creates another with the same name. If you only renamed the block, keep the existing %s by adding:\n\n"+
				"  moved {\n    from = %s.OLD\n    to   = %[2]s.NEW\n  }", noun, name.typeName))
	}
}

func nounOf(typeName string) string {
	return strings.ReplaceAll(strings.TrimPrefix(typeName, "rayfleet_"), "_", " ")
}
