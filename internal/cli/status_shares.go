package cli

import "fmt"

// shares lists nothing if no node has had a price, which the summary says already.
func (s statusText) shares() (rows []string) {
	if s.Cost.Hourly == 0 && s.Cost.Spend == 0 {
		return nil
	}
	for _, share := range s.Shares {
		rows = append(rows, fmt.Sprintf("%s %s\t%s\t%s",
			share.Kind, oneLine(share.Name), costCell(share.Hourly, share.UnpricedNodes > 0), costCell(share.Spend, share.UnpricedHours > 0)))
	}
	return rows
}
