package failover

import (
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// lease is what the active head knows of its right to run Ray. Its methods take the time, and make no calls.
type lease struct {
	mu    sync.Mutex
	began time.Time
	// record is the one that this process last wrote, and run its first value of Renewals. Both are zero until a write has succeeded.
	record fleet.HeadRecord
	run    int64

	// standby is the VM that the stored record may name, counting writes whose outcome is unknown. Without one the lease cannot lapse.
	standby string
	// inSync says that the stored record may call the standby in sync.
	inSync bool
	// uncertain says that the last write failed, and so may yet be applied.
	uncertain bool
	renewedAt time.Time

	// probers are the VMs whose probes have arrived lately, oldest first.
	probers    []prober
	valkeyDown bool

	// handingOver keeps Ray stopped. rayStoppedAt is zero while Ray runs.
	handingOver  bool
	rayStoppedAt time.Time
	// ended is why this head will never run Ray again.
	ended error
}

type prober struct {
	fleet.Standby
	heardAt time.Time
	// replicatedAt is a moment before which its replica has every write.
	replicatedAt time.Time
}

func (l *lease) locked(use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use()
}

func (l *lease) valid(now time.Time) bool {
	return l.run != 0 && l.ended == nil && (l.standby == "" || now.Sub(l.renewedAt) < serveFor)
}

// mayWrite also holds writes back from the moment that the replica lags until the record says so. That bounds what a takeover can lose.
func (l *lease) mayWrite(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.valid(now) && (!l.inSync || now.Sub(l.prober(l.standby).replicatedAt) < MaxLag)
}

// prober returns the zero value for a VM that has sent no probe lately.
func (l *lease) prober(vm string) prober {
	for _, p := range l.probers {
		if p.VM == vm {
			return p
		}
	}
	return prober{}
}

// probed takes note of a probe, and returns the stamp of its answer.
func (l *lease) probed(probe Probe, now time.Time) (_ Stamp, active bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.run == 0 || l.ended != nil {
		return Stamp{}, false
	}
	if probe.From.VM == l.standby {
		l.renewedAt = later(l.renewedAt, l.momentOf(probe.Received))
	}
	// A VM that has restarted reports no stamp, and may have lost its data.
	latest := prober{Standby: probe.From, heardAt: now, replicatedAt: l.momentOf(probe.Replicated)}
	kept, known := l.probers[:0], false
	for _, p := range l.probers {
		if p.VM == latest.VM {
			p, known = latest, true
		}
		if now.Sub(p.heardAt) < dropAfter {
			kept = append(kept, p)
		}
	}
	if l.probers = kept; !known {
		l.probers = append(l.probers, latest)
	}
	return Stamp{Run: l.run, Elapsed: now.Sub(l.began)}, true
}

// momentOf returns the zero time for a stamp that this process did not make.
func (l *lease) momentOf(stamp Stamp) time.Time {
	if stamp.Run != l.run {
		return time.Time{}
	}
	return l.began.Add(stamp.Elapsed)
}

func (l *lease) setValkeyDown(down bool) { l.locked(func() { l.valkeyDown = down }) }

// wantedStandby returns what a record should say of the standby.
func (l *lease) wantedStandby(record fleet.HeadRecord, now time.Time) *fleet.Standby {
	if l.run == 0 && record.Standby != nil {
		// This process is new, so the standby has had no chance to probe it.
		kept := *record.Standby
		kept.InSync = false
		return &kept
	}
	for _, p := range l.probers {
		// The record must be seen to name no standby before it names another, or either of two could take over.
		if l.standby != "" && p.VM != l.standby || now.Sub(p.heardAt) >= dropAfter || record.IsRetired(p.VM) {
			continue
		}
		// A Valkey that is down takes no writes, so its replica stays worth promoting.
		p.InSync = now.Sub(p.replicatedAt) < MaxLag || l.valkeyDown && record.StandbyInSync()
		return &p.Standby
	}
	return nil
}

// needsWrite reports whether the record must be written, to change it or to renew the lease.
func (l *lease) needsWrite(record fleet.HeadRecord, now time.Time) bool {
	wanted := l.wantedStandby(record, now)
	if l.run == 0 || l.uncertain {
		return true
	}
	if wanted == nil {
		return record.Standby != nil || l.standby != ""
	}
	return record.Standby == nil || wanted.InSync != record.Standby.InSync || now.Sub(l.renewedAt) >= renewAfter
}

// beginWrite assumes the worst of a write, which the store may apply even if the call fails.
func (l *lease) beginWrite(record fleet.HeadRecord, now time.Time) {
	if l.standby == "" && record.Standby != nil {
		// The new standby cannot have seen this version of the record yet.
		l.standby, l.renewedAt = record.Standby.VM, now
	}
	l.inSync, l.uncertain = l.inSync || record.StandbyInSync(), true
}

// wrote takes note of a write that began at some moment and has succeeded. No earlier write can be applied after it.
func (l *lease) wrote(record fleet.HeadRecord, began time.Time) {
	if l.run == 0 {
		l.run = record.Renewals
	}
	l.record, l.renewedAt = record, later(l.renewedAt, began)
	if l.standby, l.inSync, l.uncertain = "", record.StandbyInSync(), false; record.Standby != nil {
		l.standby = record.Standby.VM
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
