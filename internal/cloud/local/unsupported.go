//go:build !linux

package local

import (
	"fmt"
	"runtime"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

var errUnsupported = fmt.Errorf("the local cloud needs Linux, and this is %s; run Terraform in a Linux VM or container", runtime.GOOS)

// New fails on this operating system.
func New(_, _ string, _ PriceList) (cloud.Cloud, error) { return nil, errUnsupported }

// OnVM fails on this operating system.
func OnVM(string) (cloud.Host, cloud.Cloud, error) { return nil, nil, errUnsupported }

// StoreOf has no answer on this operating system.
func StoreOf(string) string { return "" }
