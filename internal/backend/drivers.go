package backend

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/driver"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp"
)

// Drivers lists the remote clouds. The local cloud has no driver, because its store is a directory and its VMs are processes.
var Drivers = []driver.Driver{aws.Driver, gcp.Driver}

// DriverNamed returns the driver of a cloud, and reports whether there is one.
func DriverNamed(name string) (driver.Driver, bool) {
	i := slices.IndexFunc(Drivers, func(d driver.Driver) bool { return d.Name == name })
	if i < 0 {
		return driver.Driver{}, false
	}
	return Drivers[i], true
}

// driverOfStore returns the driver that has the scheme of a store's URL.
func driverOfStore(storeURL string) (driver.Driver, error) {
	i := slices.IndexFunc(Drivers, func(d driver.Driver) bool { return d.HasStore(storeURL) })
	if i < 0 {
		scheme, _, _ := strings.Cut(storeURL, "://")
		return driver.Driver{}, fmt.Errorf("the store %q has the unknown scheme %q; use %s", storeURL, scheme, StoreForms())
	}
	return Drivers[i], nil
}

// StoreForms lists the ways to name a store, for help texts and errors.
func StoreForms() string {
	forms := []string{"a directory"}
	for _, d := range Drivers {
		forms = append(forms, d.Scheme+"://BUCKET/PREFIX")
	}
	last := len(forms) - 1
	return strings.Join(forms[:last], ", ") + " or " + forms[last]
}

// StoreURL returns the store of a provider that uses the driver's cloud: the configured one, or else that of StoreVariable.
func StoreURL(d driver.Driver, configured string) (string, error) {
	storeURL := cmp.Or(configured, os.Getenv(StoreVariable))
	if !d.HasStore(storeURL) {
		return "", fmt.Errorf("the store is %q, but on %s it must be %s://BUCKET or %[3]s://BUCKET/PREFIX; set store or %s", storeURL, d.Name, d.Scheme, StoreVariable)
	}
	return storeURL, nil
}

func isURL(location string) bool { return strings.Contains(location, "://") }
