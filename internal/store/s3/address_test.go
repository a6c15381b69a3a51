package s3_test

import (
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/s3"
)

// A store's address becomes a URL in each VM's user data.
func TestParseAddressRejectsSpecialCharacters(t *testing.T) {
	for _, text := range []string{"'", `"`, "$(pwd)", "`pwd`", "\n", "é", "{a,b}", "%41"} {
		for _, address := range []string{"s3://bucket" + text, "s3://bucket/a" + text} {
			if _, err := s3.ParseAddress(address); err == nil || !strings.Contains(err.Error(), "only letters, digits") {
				t.Errorf("%q gives %v", address, err)
			}
		}
	}
}
