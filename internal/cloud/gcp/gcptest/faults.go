package gcptest

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// Fault is an error in place of a call's answer.
type Fault struct {
	Status int
	Reason string
	// AfterEffect lets the call do its work first, as when only the answer is lost.
	AfterEffect bool
}

type offering struct {
	zone   string
	market fleet.Market
}

type shortfall struct {
	made, status int
	codes        []string
}

func (e *Emulator) locked(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

// Fail answers the next calls of a method, as Request names it, with one fault each.
func (e *Emulator) Fail(method string, faults ...Fault) {
	e.locked(func() { e.faults[method] = append(e.faults[method], faults...) })
}

// FallShort has the next launch make only so many VMs, and its operation end with the HTTP status and the error codes.
func (e *Emulator) FallShort(made, status int, codes ...string) {
	e.locked(func() { e.shortfalls = append(e.shortfalls, shortfall{made, status, codes}) })
}

// SellOut implements vmtest.Emulator.
func (e *Emulator) SellOut(zone string, market fleet.Market) {
	e.locked(func() { e.noCapacity[offering{zone, market}] = true })
}

// ExceedQuota implements vmtest.Emulator.
func (e *Emulator) ExceedQuota(market fleet.Market) { e.locked(func() { e.overQuota[market] = true }) }

// ForgetRequestIDs lets a replay pass for a new request.
func (e *Emulator) ForgetRequestIDs() { e.locked(func() { clear(e.byRequestID) }) }

// HideVMs leaves every VM out of listings, or shows them again.
func (e *Emulator) HideVMs(hidden bool) { e.locked(func() { e.unlisted = hidden }) }

// CutOff has listings report these zones, and no others, as unreachable.
func (e *Emulator) CutOff(zones ...string) { e.locked(func() { e.unreachable = zones }) }

// DisableAPIs has every call refused as in a project that has enabled no API, or accepted again.
func (e *Emulator) DisableAPIs(disabled bool) { e.locked(func() { e.disabled = disabled }) }

func (e *Emulator) apisDisabled() (disabled bool) {
	e.locked(func() { disabled = e.disabled })
	return disabled
}
