package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxAttemptShares bounds the history. It is room for the 20 latest runs of 100 jobs.
const maxAttemptShares = 2000

// AttemptShare is the part of a job's share that one attempt of one run has had.
type AttemptShare struct {
	Job string `json:"job"`
	Share
	// Since is when the history first counted the attempt. It is zero in a Load.
	Since time.Time `json:"since,omitzero"`
}

// AttemptShares are keyed by submission ID. An attempt that has used no VM has an entry of zero, so a missing entry means that its cost is unknown.
type AttemptShares map[string]AttemptShare

// Of sums some attempts, and reports whether all of them are known.
func (a AttemptShares) Of(submissionIDs ...string) (total Share, known bool) {
	known = true
	for _, id := range submissionIDs {
		attempt, found := a[id]
		total, known = total.Plus(attempt.Share), known && found
	}
	return total, known
}

// Limit drops attempts while there are too many. Those of deleted jobs are the first.
// Then it keeps the same number of latest attempts for each job, so that a frequent job does not displace a rare one.
func (a AttemptShares) Limit(declared func(job string) bool) {
	if len(a) <= maxAttemptShares {
		return
	}
	ids := slices.SortedFunc(maps.Keys(a), func(x, y string) int { return cmp.Or(a[y].Since.Compare(a[x].Since), cmp.Compare(x, y)) })
	// An attempt's rank is how many later attempts its job has.
	ranks, counts := make(map[string]int, len(ids)), map[string]int{}
	for _, id := range ids {
		job := a[id].Job
		if ranks[id] = counts[job]; !declared(job) {
			ranks[id] = len(ids)
		}
		counts[job]++
	}
	slices.SortStableFunc(ids, func(x, y string) int { return cmp.Compare(ranks[x], ranks[y]) })
	for _, id := range ids[maxAttemptShares:] {
		delete(a, id)
	}
}
