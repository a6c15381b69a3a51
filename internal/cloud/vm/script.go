// Package vm holds the code that the remote clouds share: the boot script, and the implementation of cloud.Host.
package vm

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const seedFormat = 1

//go:embed boot.sh
var bootScript string

// Seed is all that a VM needs to find its store. It is in the user data, so it holds no secret.
type Seed struct {
	Format int        `json:"format"`
	Boot   cloud.Boot `json:"boot"`
	// Location has the VM's account and region.
	Location fleet.Location `json:"location"`
	Store    string         `json:"store"`
	// Endpoints are the custom API URLs, by service.
	Endpoints map[string]string `json:"endpoints,omitempty"`
}

// Script returns a VM's user data. Equal arguments give equal bytes.
//
// Functions is bash that defines two functions and runs nothing. Both may use $RAYFLEET_METADATA, the
// metadata server's URL, and any function defined beside them, but no other variable of the script:
//
//	fetch_agent FILE   makes one attempt, bounded in time, to download the agent's blob to FILE
//	delete_vm          does what must precede power-off for the VM and its disks to be deleted
//
// They are called where set -e does not apply.
func Script(seed Seed, agent fleet.Digest, functions string) (string, error) {
	seed.Format = seedFormat
	encoded, err := json.Marshal(seed)
	if err != nil {
		return "", err
	}
	return strings.NewReplacer(
		"#CLOUD_FUNCTIONS", strings.TrimSpace(functions),
		"@SEED@", base64.StdEncoding.EncodeToString(encoded),
		"@IS_HEAD@", strconv.FormatBool(seed.Boot.Tags.IsHead()),
		"@DIGEST@", string(agent),
	).Replace(bootScript), nil
}

// ReadSeed reads the file that the script wrote.
func ReadSeed(path string) (Seed, error) {
	var seed Seed
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &seed)
	}
	if err == nil && seed.Format > seedFormat {
		err = errors.New("it was written by a newer Rayfleet than this agent; apply the node type again to upgrade its agent")
	}
	if err != nil {
		return seed, fmt.Errorf("reading %s: %w", path, err)
	}
	return seed, nil
}

// MetadataURL returns the address of the VM's metadata server, chosen in the same way as in the boot script.
// No other code may supply that address, so that a test with a replaced root directory cannot reach the real server.
func MetadataURL() (string, error) {
	if url := os.Getenv(metadataVariable); url != "" {
		return url, nil
	}
	if os.Getenv(rootVariable) == "" {
		return "http://169.254.169.254", nil
	}
	return "", errors.New(rootVariable + " is set, so " + metadataVariable + " must be too")
}
