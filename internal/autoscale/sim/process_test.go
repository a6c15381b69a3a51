package sim

import (
	"context"
	"errors"
	"time"
)

var (
	errKilled   = errors.New("the process was killed")
	errOutage   = errors.New("the service is unavailable")
	errNoAnswer = errors.New("no answer came")
)

// service is the way to the cloud, the store or Ray, with what is wrong with it at present.
type service struct {
	latency time.Duration
	// Until these times calls fail, take effect and then seem to fail, or wait for their deadline.
	downUntil, lossyUntil, hangsUntil time.Time
}

// process is a run of the autoscaler, of a head's agent or of Terraform. It is the loop's Clock.
type process struct {
	*world
	name string
	// head is the VM that it runs on, and nil for Terraform.
	head *vm
	// lease counts the takings of the ledger up to this process's own.
	lease int
	skew  time.Duration

	killed      bool
	frozenUntil time.Time
	// onEffect is called once, after effectsLeft more effects.
	onEffect    func()
	effectsLeft int

	// specsReadAt has the last two listings of the specs, of which a decision uses one.
	specsReadAt [2]time.Time
	rayReadAt   time.Time
}

func (p *process) Now() time.Time { return time.Now().Add(p.skew) }

func (p *process) Go(task func()) { p.spawn(task) }

func (p *process) Pause(_ context.Context, length time.Duration) bool {
	if p.pause != nil {
		p.pause()
	} else {
		p.sleep(max(length, p.slack()))
	}
	return p.runs()
}

// runs waits for a frozen process to resume, and reports whether it lives.
func (p *process) runs() bool {
	for !p.over && !p.killed && time.Now().Before(p.frozenUntil) {
		p.sleep(time.Until(p.frozenUntil))
	}
	return !p.over && !p.killed
}

// afterEffects interrupts the process between two of its effects.
func (p *process) afterEffects(count int, interrupt func()) {
	p.effectsLeft, p.onEffect = count, interrupt
}

// reach fails unless a call gets to the service.
func (p *process) reach(ctx context.Context, s *service) error {
	switch now := time.Now(); {
	case !p.runs():
		return errKilled
	case ctx.Err() != nil:
		return ctx.Err()
	case p.head != nil && p.head.agent != nil && p.head.agent.isCutFrom(s):
		return p.hang(ctx, now.Add(pick(p.clock, s.latency, 5*time.Second)))
	case now.Before(s.hangsUntil):
		return p.hang(ctx, s.hangsUntil)
	case now.Before(s.downUntil):
		p.sleep(s.latency)
		return errOutage
	default:
		return nil
	}
}

func (p *process) hang(ctx context.Context, until time.Time) error {
	if deadline, bounded := ctx.Deadline(); bounded && deadline.Before(until) {
		until = deadline
	}
	p.sleep(time.Until(until))
	return errNoAnswer
}

// read makes a call that changes nothing. Its result is a little old when it arrives.
func read[T any](ctx context.Context, p *process, s *service, look func() (T, error)) (none T, _ error) {
	if err := p.reach(ctx, s); err != nil {
		return none, err
	}
	value, err := look()
	if p.sleep(p.between(0, s.latency)); !p.runs() {
		return none, errKilled
	}
	return value, err
}

// write makes a call with an effect, which comes about even if the caller dies while the request travels.
func write[T any](ctx context.Context, p *process, s *service, effect func() (T, error)) (none T, _ error) {
	if err := p.reach(ctx, s); err != nil {
		return none, err
	}
	if p.sleep(p.between(0, s.latency)); p.over {
		return none, errKilled
	}
	if time.Now().Before(s.downUntil) {
		return none, errOutage
	}
	value, err := effect()
	if p.effectsLeft--; p.effectsLeft == 0 {
		p.onEffect()
	}
	if time.Now().Before(s.lossyUntil) && p.chance(0.7) {
		return none, p.hang(ctx, time.Now().Add(p.between(0, 30*time.Second)))
	}
	if p.sleep(p.between(0, s.latency)); !p.runs() {
		return none, errKilled
	}
	return value, err
}

// do is write for a call with no result.
func do(ctx context.Context, p *process, s *service, effect func()) error {
	_, err := write(ctx, p, s, func() (bool, error) {
		effect()
		return true, nil
	})
	return err
}
