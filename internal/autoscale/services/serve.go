package services

import (
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// prepareServe starts Serve on the cluster's address and patches its controller. It reports whether that is done.
func (s *step) prepareServe() bool {
	serve := s.Serve
	switch {
	case serve.Missing != "":
		return false
	case serve.Controller == "":
		s.want(Action{Verb: Start, Address: s.address})
		return false
	case serve.ListenAddress != s.address:
		// Serve reads its address only when it starts.
		obstacle := s.obstacleToRestart()
		if obstacle == "" {
			s.want(Action{Verb: Shutdown})
			return false
		}
		s.out.Warnings = append(s.out.Warnings, "Serve does not listen on "+s.address+", which the cluster's serve attribute asks for, because "+obstacle)
	}
	switch serve.Patch {
	case raystate.PatchAbsent:
		s.want(Action{Verb: Patch, Controller: serve.Controller})
	case raystate.PatchFailed:
		s.out.Warnings = append(s.out.Warnings, "Serve's controller could not be patched, so requests may fail during an update or a drain, "+
			"and consolidation leaves replicas where they are: "+serve.PatchFailure)
	}
	return serve.Patch == raystate.PatchApplied || serve.Patch == raystate.PatchFailed
}

// obstacleToRestart says why Serve may not be restarted on another address, or is empty.
func (s *step) obstacleToRestart() string {
	for _, name := range slices.Sorted(maps.Keys(s.Serve.Applications)) {
		if s.Serve.Applications[name].IsDeployedByHand() {
			return "a restart would delete the application " + name + ", which was deployed by hand; delete that application to let Serve restart"
		}
	}
	for _, record := range s.Records {
		if record.Session == s.Session && record.Address == s.address && record.Sent {
			return "it was started by hand; run serve shutdown to let it restart, which interrupts every service"
		}
	}
	return ""
}

func (s *step) report() {
	report := &s.out.Report
	if report.Unreachable = s.Serve == nil; s.Serve != nil && s.Serve.ListenAddress != "" {
		report.URL = "http://" + s.Serve.ListenAddress
		if port, everywhere := strings.CutPrefix(s.Serve.ListenAddress, "0.0.0.0:"); everywhere {
			report.URL = "http://" + s.HeadIP + ":" + port
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Specs.Services)) {
		spec, service := s.Specs.Services[name], fleet.ServiceReport{Name: name}
		if spec.Deleting {
			continue
		}
		service.Status, _ = s.out.Records[name].StatusOf(spec)
		if s.Serve != nil && s.Serve.Applications[name].OfService {
			service.Replicas, service.TargetReplicas = s.Serve.Applications[name].Replicas()
		}
		report.Services = append(report.Services, service)
	}
}
