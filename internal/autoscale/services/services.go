// Package services decides when to start Ray Serve, and when to deploy, roll back and remove the application of each service. It is pure.
//
// A service's record names the revision that Serve should run. Step repeats the action that deploys it until Serve has accepted it,
// and then follows the application's health. Serve itself replaces the replicas.
package services

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Input is all that a step depends on.
type Input struct {
	Now time.Time
	// Session is Ray's.
	Session        string
	HeadVM, HeadIP string
	// Specs has a Cluster.
	Specs   fleet.Specs
	Records map[string]fleet.ServiceRecord
	// Serve is nil unless it was read lately, and in this session.
	Serve   *raystate.Serve
	Answers []Answer
	// AnsweredAt is that of the last Output.
	AnsweredAt time.Time
	Blocked    []provision.BlockedDemand
}

// Verb is a kind of action. Its value completes the error "could not ...".
type Verb string

// The actions on Serve, and on one service.
const (
	Start    Verb = "start Serve"
	Patch    Verb = "patch Serve's controller"
	Shutdown Verb = "shut Serve down"
	Deploy   Verb = "deploy service"
	Remove   Verb = "remove service"
)

// Action repeats in every Output until it has been answered.
type Action struct {
	Verb    Verb
	Session string
	// Address is for Start and Deploy, and Controller for Patch.
	Address, Controller           string
	Service, CreationID, Revision string
	StopsFirst                    bool
}

// Answer says that an action has finished.
type Answer struct {
	Action
	// ConfigDigest is that of a deployed application. Rejection is why Serve would not take it.
	ConfigDigest, Rejection string
}

// Output is the outcome of a step.
type Output struct {
	Records map[string]fleet.ServiceRecord
	// AnsweredAt is when a step last had an answer. An earlier read of Serve may not show what that action did.
	AnsweredAt         time.Time
	Actions            []Action
	Events             []fleet.Event
	Report             fleet.ServeReport
	Problems, Warnings []string
}

type step struct {
	Input
	out Output
	// address is where Serve should listen.
	address string
	// current says that Serve was read after the last answer, and ready that it can take an application now.
	current, ready bool
}

// Step advances Serve, and then every service.
func Step(in Input) Output {
	if len(in.Specs.Services)+len(in.Records) == 0 {
		return Output{}
	}
	s := &step{Input: in, address: in.Specs.Cluster.Serve.ListenAddress(in.HeadIP)}
	s.out = Output{Records: map[string]fleet.ServiceRecord{}, AnsweredAt: in.AnsweredAt}
	if len(in.Answers) > 0 {
		s.out.AnsweredAt = in.Now
	}
	s.current = in.Serve != nil && in.Serve.At.After(s.out.AnsweredAt)
	if in.Serve != nil && in.Specs.HasServices() && !in.Specs.Cluster.Suspension.On {
		s.ready = s.prepareServe()
	}
	for _, name := range slices.Sorted(maps.Keys(in.Specs.Services)) {
		v := &service{step: s, spec: in.Specs.Services[name], record: in.Records[name]}
		v.advance()
		s.out.Records[name] = v.record
	}
	s.keepUndeclared()
	s.report()
	return s.out
}

// keepUndeclared keeps the record of an application whose spec is merely missing. Only a tombstone removes an application.
func (s *step) keepUndeclared() {
	for _, name := range slices.Sorted(maps.Keys(s.Records)) {
		if _, declared := s.Specs.Services[name]; declared {
			continue
		}
		record := s.Records[name]
		deployed := record.Revision != "" && record.Session == s.Session && (!s.current || s.Serve.Applications[name].OfService)
		if deployed || len(s.Specs.Unreadable) > 0 {
			s.out.Records[name] = record
		}
		if deployed {
			s.out.Problems = append(s.out.Problems, "the spec of service "+name+" is missing or unreadable, so its application is left running; apply again to restore the spec")
		}
	}
}

// want asks for an action, unless the last one's effect has not been read yet.
func (s *step) want(action Action) {
	if action.Session = s.Session; s.current {
		s.out.Actions = append(s.out.Actions, action)
	}
}
