package cloudtest

import (
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestFakeMeetsTheContract(t *testing.T) { Run(t, &Fake{}, fleet.Machine{}, fleet.Network{}) }
