package scheduling_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestQuantitiesAreExactToRaysStep(t *testing.T) {
	for amount, want := range map[float64]string{
		0: "0", 0.1: "0.1", 0.00004: "0", 0.00006: "0.0001", 2.99999: "3", -1.25: "-1.25",
		99_999_999_999_999: "99999999999999", math.Inf(1): "100000000000000",
	} {
		quantity := scheduling.QuantityOf(amount)
		text, err := json.Marshal(quantity)
		if err != nil || string(text) != want {
			t.Errorf("%g is written as %s, %v; want %s", amount, text, err, want)
		}
		var again scheduling.Quantity
		if err := json.Unmarshal(text, &again); err != nil || again != quantity || scheduling.QuantityOf(quantity.Float()) != quantity {
			t.Errorf("%s comes back as %s, %v", quantity, again, err)
		}
	}
}
