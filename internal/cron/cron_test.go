package cron

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func mustParse(t *testing.T, expression, zone string) Calendar {
	t.Helper()
	c, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDueTimes(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	for name, test := range map[string]struct {
		expression, zone, after string
		want                    []string
	}{
		"a skipped time runs an hour later on the clock": {"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00 +0100",
			[]string{"2027-03-28 03:30 +0200", "2027-03-29 02:30 +0200"}},
		"a skipped time is found from after the change": {"30 2 * * *", "Europe/Berlin", "2027-03-28 03:10 +0200", []string{"2027-03-28 03:30 +0200"}},
		"a skipped time is in order with others": {"15,45 2,3 * * *", "Europe/Berlin", "2027-03-28 00:00 +0100",
			[]string{"2027-03-28 03:15 +0200", "2027-03-28 03:45 +0200", "2027-03-29 02:15 +0200"}},
		"a repeated time runs the first time": {"30 2 * * *", "Europe/Berlin", "2027-10-30 12:00 +0200",
			[]string{"2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		"an interval goes on through the repeated hour": {"*/30 * * * *", "America/New_York", "2027-11-07 00:45 -0400",
			[]string{"2027-11-07 01:00 -0400", "2027-11-07 01:30 -0400", "2027-11-07 01:00 -0500", "2027-11-07 01:30 -0500", "2027-11-07 02:00 -0500"}},
		"an interval goes on over the skipped hour": {"@hourly", "America/New_York", "2027-03-14 00:45 -0500",
			[]string{"2027-03-14 01:00 -0500", "2027-03-14 03:00 -0400", "2027-03-14 04:00 -0400"}},
		"midnight is skipped":    {"@daily", "America/Santiago", "2024-09-07 12:00 -0400", []string{"2024-09-08 01:00 -0300", "2024-09-09 00:00 -0300"}},
		"either kind of day":     {"0 0 13 * 5", "", "2027-01-09 00:00 +0000", []string{"2027-01-13 00:00 +0000", "2027-01-15 00:00 +0000"}},
		"Sunday is also seven":   {"0 0 * * 7", "UTC", "2027-01-01 00:00 +0000", []string{"2027-01-03 00:00 +0000"}},
		"days have names":        {"0 9 * * MON,THU", "Asia/Kolkata", "2027-01-01 00:00 +0000", []string{"2027-01-04 09:00 +0530", "2027-01-07 09:00 +0530"}},
		"the leap day is waited": {"0 0 29 2 *", "", "2028-02-29 00:00 +0000", []string{"2032-02-29 00:00 +0000"}},
	} {
		at, err := time.Parse(layout, test.after)
		c := mustParse(t, test.expression, test.zone)
		var got []string
		for range test.want {
			at = c.Next(at)
			got = append(got, at.Format(layout))
		}
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q (%v)", name, got, test.want, err)
		}
	}
}

// Lord Howe Island changes its clocks by half an hour, and Troll by two hours.
func TestADailyTimeIsDueOnceOnEachDayOfAYear(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham"} {
		for _, expression := range []string{"0 0 * * *", "30 0 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *"} {
			c := mustParse(t, expression, zone)
			due := time.Date(2027, 12, 31, 12, 0, 0, 0, c.zone)
			for yearDay := 1; yearDay <= 366; yearDay++ {
				last := due
				if due = c.Next(due); due.YearDay() != yearDay || !c.Next(due.Add(-time.Second)).Equal(due) || !c.Latest(last, due.Add(3*time.Hour)).Equal(due) {
					t.Fatalf("%q in %s is due at %s, and then at %s", expression, zone, last, due)
				}
			}
		}
	}
}

func TestLatestFindsTheLastOfALongOutage(t *testing.T) {
	until := time.Date(2027, 6, 15, 12, 0, 30, 0, time.UTC)
	for expression, want := range map[string]time.Time{
		"* * * * *": until.Truncate(time.Minute), "@monthly": time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC), "0 0 29 2 *": {},
	} {
		if got := mustParse(t, expression, "").Latest(until.AddDate(-1, 0, 0), until); !got.Equal(want) {
			t.Errorf("%q was last due at %s, want %s", expression, got, want)
		}
	}
}

func TestBadExpressionsAndZonesAreRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"": "five fields", "0 2 * *": "five fields", "0 0 2 * * *": "five fields", "60 * * * *": "above maximum", "*/0 * * * *": "step",
		"@every 1h": "no time of day", "@reboot": "five fields", "0 0 30 2 *": "never due", "CRON_TZ=UTC 0 2 * * *": "time_zone", "TZ=UTC": "time_zone",
	} {
		if err := CheckExpression(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", expression, err, want)
		}
	}
	for _, zone := range []string{"Local", "localtime", "europe/berlin", "Europe/Berlim", "Europe", "+02:00", "../UTC", "posix/UTC"} {
		if CheckZone(zone) == nil {
			t.Errorf("the zone %q is accepted", zone)
		}
	}
	for _, zone := range []string{"UTC", "Etc/GMT+1", "America/Port-au-Prince", "America/Argentina/Buenos_Aires"} {
		if err := CheckZone(zone); err != nil {
			t.Error(err)
		}
	}
}
