package aws

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// SetConsistencyTimeout shortens the waits for EC2 to know of a new instance or instance profile.
func SetConsistencyTimeout(vms cloud.Cloud, limit time.Duration) {
	vms.(*ec2Cloud).waits = consistencyWaits{firstDelay: time.Millisecond, instance: limit, profile: limit}
}

// ObjectURL is where a VM's boot script looks for a key.
func ObjectURL(vms cloud.Cloud, key string) string { return vms.(*ec2Cloud).objectURL(key) }
