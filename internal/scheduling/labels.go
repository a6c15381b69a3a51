package scheduling

import (
	"fmt"
	"regexp"
	"strings"
)

// Labels are key-value pairs on a node or a cluster.
type Labels map[string]string

// Labels that a node has without the user declaring them.
const (
	LabelGroup        = "ray.io/node-group"
	LabelMarket       = "ray.io/market-type"
	LabelZone         = "ray.io/availability-zone"
	LabelRegion       = "ray.io/availability-region"
	LabelAccelerator  = "ray.io/accelerator-type"
	LabelInstanceType = "rayfleet.io/instance-type"
	LabelNodeType     = "rayfleet.io/node-type"

	LabelNodeID   = "ray.io/node-id"
	LabelHostname = "rayfleet.io/hostname"
	LabelIP       = "rayfleet.io/ip"
)

// LabelDoNotDisturb is on no node. An actor whose label selector names it is never restarted to save money.
const LabelDoNotDisturb = "rayfleet.io/do-not-disturb"

// IsMachineLabel reports whether every node has its own value for key, unknown until it boots.
func IsMachineLabel(key string) bool {
	return key == LabelNodeID || key == LabelHostname || key == LabelIP
}

const (
	labelWordPattern = `[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?`
	labelWordRule    = `must be at most 63 letters, digits, "-", "_" and ".", and begin and end with a letter or digit`
	maxLabelPrefix   = 253
)

var (
	labelWord   = regexp.MustCompile(`^` + labelWordPattern + `$`)
	labelPrefix = regexp.MustCompile(`^` + labelWordPattern + `(\.` + labelWordPattern + `)*$`)
)

// CheckLabelKey applies Ray's syntax: a name, with an optional DNS-like prefix and a slash.
func CheckLabelKey(key string) error {
	name := key
	if slash := strings.LastIndex(key, "/"); slash >= 0 {
		prefix := key[:slash]
		if len(prefix) > maxLabelPrefix || !labelPrefix.MatchString(prefix) {
			return fmt.Errorf("the prefix of label key %q must be a DNS name of at most %d characters, such as example.com",
				key, maxLabelPrefix)
		}
		name = key[slash+1:]
	}
	if !labelWord.MatchString(name) {
		return fmt.Errorf("the name in label key %q %s", key, labelWordRule)
	}
	return nil
}

// CheckLabelValue applies Ray's syntax, which allows an empty value.
func CheckLabelValue(value string) error {
	if value != "" && !labelWord.MatchString(value) {
		return fmt.Errorf("label value %q %s", value, labelWordRule)
	}
	return nil
}

// CheckNodeLabelKey is CheckLabelKey for a label that a user puts on a node.
func CheckNodeLabelKey(key string) error {
	if key == LabelGroup || key == LabelNodeID || strings.HasPrefix(key, "rayfleet.io/") {
		return fmt.Errorf("label %q is set on every node by Ray or Rayfleet; remove it or choose another key", key)
	}
	return CheckLabelKey(key)
}
