package awstest

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Target is a registered target of a target group.
type Target struct {
	// ID is an instance's ID or an IP address, and Address the HOST:PORT that a load balancer would connect to.
	ID      string `xml:"Target>Id"`
	Port    int    `xml:"Target>Port"`
	Address string `xml:"-"`
	Health
}

// Health is what a load balancer has found of a target.
type Health struct {
	State       string `xml:"TargetHealth>State"`
	Reason      string `xml:"TargetHealth>Reason,omitempty"`
	Description string `xml:"TargetHealth>Description,omitempty"`
}

// The healths of a target. Moto calls every target healthy, but here a new one is initial until SetHealth is called.
var (
	Healthy  = Health{State: "healthy"}
	TimedOut = Health{"unhealthy", "Target.Timeout", "Request timed out"}

	initial  = Health{"initial", "Elb.RegistrationInProgress", "Target registration is in progress"}
	draining = Health{"draining", "Target.DeregistrationInProgress", "Target deregistration is in progress"}
)

// targetGroup adds to moto's group what moto lacks: the checks of a target's ID, several ports of one ID, health checks and draining.
type targetGroup struct {
	byIP bool
	// targets include the draining ones, which AWS lists for the whole deregistration delay.
	targets []*Target
}

// NewTargetGroup creates a target group in the account's VPC, and returns its ARN.
func (e *Emulator) NewTargetGroup(name, targetType string) string {
	parameters := []string{"Version", "2015-12-01", "Name", name, "TargetType", targetType}
	if targetType != "lambda" {
		parameters = append(parameters, "Protocol", "HTTP", "Port", "80", "VpcId", e.vpc)
	}
	arn := element(e.Query("elasticloadbalancing", "CreateTargetGroup", parameters...), "TargetGroupArn")
	e.mu.Lock()
	defer e.mu.Unlock()
	e.targetGroups[arn] = &targetGroup{byIP: targetType == "ip"}
	return arn
}

// DeleteTargetGroup deletes a target group with its targets.
func (e *Emulator) DeleteTargetGroup(arn string) {
	e.Query("elasticloadbalancing", "DeleteTargetGroup", "Version", "2015-12-01", "TargetGroupArn", arn)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.targetGroups, arn)
}

// Targets returns the targets that are registered and not draining, oldest first.
func (e *Emulator) Targets(arn string) (targets []Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range e.targetGroups[arn].targets {
		if target.Health != draining {
			targets = append(targets, *target)
		}
	}
	return targets
}

// SetHealth records the result of a health check, unless the target has been deregistered.
func (e *Emulator) SetHealth(arn, address string, health Health) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range e.targetGroups[arn].targets {
		if target.Address == address && target.Health != draining {
			target.Health = health
		}
	}
}

func (e *Emulator) serveTargets(req request) answer {
	e.mu.Lock()
	defer e.mu.Unlock()
	group := e.targetGroups[req.Form.Get("TargetGroupArn")]
	if group == nil {
		return Fault{Status: http.StatusBadRequest, Code: "TargetGroupNotFound", Message: "One or more target groups not found"}.answer(req.Service)
	}
	var named []Target
	for n := 1; req.Form.Has(fmt.Sprintf("Targets.member.%d.Id", n)); n++ {
		member := fmt.Sprintf("Targets.member.%d.", n)
		target, valid := e.resolveTarget(group, req.Form.Get(member+"Id"), cmp.Or(req.Form.Get(member+"Port"), "80"))
		if !valid {
			return Fault{Status: http.StatusBadRequest, Code: "InvalidTarget", Message: "This target is not valid or not running: " + target.ID}.answer(req.Service)
		}
		named = append(named, target)
	}
	var result strings.Builder
	switch {
	case req.Action == "DescribeTargetHealth":
		result.WriteString("<TargetHealthDescriptions>")
		if err := xml.NewEncoder(&result).EncodeElement(group.targets, xml.StartElement{Name: xml.Name{Local: "member"}}); err != nil {
			e.t.Error(err)
		}
		result.WriteString("</TargetHealthDescriptions>")
	case len(named) == 0:
		return Fault{Status: http.StatusBadRequest, Code: "ValidationError", Message: "Targets must be specified"}.answer(req.Service)
	default:
		for _, target := range named {
			group.change(target, req.Action == "RegisterTargets")
		}
	}
	return answer{status: http.StatusOK, body: fmt.Sprintf("<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", req.Action, &result)}
}

// resolveTarget needs mu held. A target must have the group's type, and an instance must be running.
func (e *Emulator) resolveTarget(group *targetGroup, id, port string) (target Target, valid bool) {
	number, err := strconv.ParseUint(port, 10, 16)
	target = Target{ID: id, Port: int(number), Address: net.JoinHostPort(id, port), Health: initial}
	if err != nil || number == 0 {
		return target, false
	}
	if group.byIP {
		_, err := netip.ParseAddr(id)
		return target, err == nil
	}
	i := e.instance(id)
	if i == nil || i.terminated || i.hidden {
		return target, false
	}
	target.Address = net.JoinHostPort(i.ip, port)
	return target, true
}

func (g *targetGroup) change(target Target, register bool) {
	at := slices.IndexFunc(g.targets, func(other *Target) bool { return other.ID == target.ID && other.Port == target.Port })
	switch {
	case at < 0 && register:
		g.targets = append(g.targets, &target)
	case at < 0:
	case !register:
		g.targets[at].Health = draining
	case g.targets[at].Health == draining:
		g.targets[at].Health = initial
	}
}

// dropTargets needs mu held. AWS deregisters a terminated instance, but not its address.
func (e *Emulator) dropTargets(id string) {
	for _, group := range e.targetGroups {
		for _, target := range group.targets {
			if target.ID == id {
				target.Health = draining
			}
		}
	}
}
