// Package cron computes the due times of a cron expression in a time zone.
//
// The library parses the expression and finds the wall-clock times that match it. This package turns those into instants,
// so that a change of daylight saving neither drops nor repeats a due time.
package cron

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	// A VM may have no zone files.
	_ "time/tzdata"

	gocron "github.com/netresearch/go-cron"
)

const (
	day      = 24 * time.Hour
	allHours = 1<<24 - 1
)

var (
	// With DowOrDom, a day matches if its day of the month or its day of the week does, as in crontab and Kubernetes.
	parser = gocron.MustNewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor | gocron.DowOrDom)
	// zoneName refuses names that only some machines resolve, such as localtime, or europe/berlin on macOS.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)

	// zones keeps the autoscaler from reading a zone's file at every tick.
	zones      = map[string]*time.Location{}
	zonesMutex sync.Mutex
)

// Calendar is the due times of one expression in one zone.
type Calendar struct {
	wallTimes *gocron.SpecSchedule
	zone      *time.Location
}

// Parse takes an expression of five fields, and the IANA name of a zone. The empty name is UTC.
func Parse(expression, zone string) (c Calendar, err error) {
	if c.wallTimes, err = parseExpression(expression); err == nil {
		c.zone, err = loadZone(zone)
	}
	return c, err
}

// CheckExpression refuses an expression that Parse refuses, or that is never due.
func CheckExpression(expression string) error {
	wallTimes, err := parseExpression(expression)
	// The library searches five years, which always include a leap year from this date on.
	if err == nil && wallTimes.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("%q is never due; check that its months have its day of the month", expression)
	}
	return err
}

// CheckZone refuses a zone that Parse refuses.
func CheckZone(name string) error {
	_, err := loadZone(name)
	return err
}

func parseExpression(expression string) (*gocron.SpecSchedule, error) {
	const advice = `Write five fields for the minute, hour, day of the month, month and day of the week, such as "0 2 * * *"`
	if strings.Contains(expression, "TZ=") {
		return nil, fmt.Errorf("%q names a time zone; put the zone in time_zone instead", expression)
	}
	parsed, err := parser.Parse(strings.TrimSpace(expression))
	if err != nil {
		return nil, fmt.Errorf("%q is not a cron expression: %w. %s", expression, err, advice)
	}
	wallTimes, hasFields := parsed.(*gocron.SpecSchedule)
	if !hasFields {
		return nil, fmt.Errorf("%q names no time of day. %s", expression, advice)
	}
	return wallTimes, nil
}

func loadZone(name string) (*time.Location, error) {
	zonesMutex.Lock()
	defer zonesMutex.Unlock()
	if zone, loaded := zones[name]; loaded {
		return zone, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name != "" && !zoneName.MatchString(name) {
		return nil, fmt.Errorf(`%q is not a time zone; write a name from the IANA database, such as "Europe/Berlin" or "UTC"`, name)
	}
	zones[name] = zone
	return zone, nil
}

// Next returns the first due time after a time, in the calendar's zone. It is zero if there is none in five years.
func (c Calendar) Next(after time.Time) (next time.Time) {
	// A wall-clock time is held as a time in UTC. Around a change of the clocks, a later one can be an earlier instant.
	before, later := c.offsetsAround(after)
	from := after.UTC().Add(min(before, later))
	for wall := c.wallTimes.Next(from); !wall.IsZero(); wall = c.wallTimes.Next(wall) {
		for _, due := range c.instantsOf(wall) {
			if due.After(after) && (next.IsZero() || due.Before(next)) {
				next = due.In(c.zone)
			}
		}
		before, later = c.offsetsAround(wall)
		if earliest := wall.Add(-max(before, later)); !next.IsZero() && !earliest.Before(next) {
			break
		}
	}
	return next
}

// Latest returns the last due time that is after one time and not after another. It is zero if there is none.
func (c Calendar) Latest(after, until time.Time) (latest time.Time) {
	// Looking at the last day first saves going through each minute of a long outage.
	if recent := until.Add(-day); recent.After(after) {
		if latest = c.Latest(recent, until); !latest.IsZero() {
			return latest
		}
	}
	for due := c.Next(after); !due.IsZero() && !due.After(until); due = c.Next(due) {
		latest = due
	}
	return latest
}

// instantsOf returns when a wall-clock time is due.
func (c Calendar) instantsOf(wall time.Time) []time.Time {
	before, after := c.offsetsAround(wall)
	byOldOffset, byNewOffset := wall.Add(-before), wall.Add(-after)
	switch {
	case c.offsetAt(byNewOffset) != after:
		// The clocks have not changed yet, or they skip this time. A skipped time is due when it would have been without the change.
		return []time.Time{byOldOffset}
	case c.offsetAt(byOldOffset) != before:
		return []time.Time{byNewOffset}
	case c.wallTimes.Hour&allHours == allHours:
		// An expression for every hour means an interval, which must not pause while the clocks repeat an hour.
		return []time.Time{byOldOffset, byNewOffset}
	default:
		return []time.Time{byOldOffset}
	}
}

// offsetsAround returns the zone's offsets a day before and a day after a time. They differ if the clocks change in between.
func (c Calendar) offsetsAround(at time.Time) (before, after time.Duration) {
	return c.offsetAt(at.Add(-day)), c.offsetAt(at.Add(day))
}

func (c Calendar) offsetAt(at time.Time) time.Duration {
	_, seconds := at.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}
