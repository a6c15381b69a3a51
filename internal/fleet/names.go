package fleet

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

// HeadGroup is the group that the head's VM is tagged with.
const HeadGroup = "head"

const idBytes = 8

// Names become label values, file names and cloud tags; this is what all of them allow.
var (
	namePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?$`)
	idPattern   = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// CheckName refuses what cannot name a cluster or a part of one.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf(`%q is not a valid name: use 1 to 63 lowercase letters, digits, "-" and "_", `+
			"and begin and end with a letter or digit", name)
	}
	return nil
}

// CheckGroupName is CheckName for a worker group.
func CheckGroupName(name string) error {
	if name == HeadGroup {
		return fmt.Errorf("%q is the group of the head node; choose another name", name)
	}
	return CheckName(name)
}

// nameSuffixBytes gives 8 digits, with which a prefix of 20 characters is still whole in the name of a Compute Engine VM.
const nameSuffixBytes = 4

// CheckNamePrefix refuses a prefix from which GenerateName would make no valid name.
func CheckNamePrefix(prefix string) error {
	if prefix == "" || CheckName(prefix+strings.Repeat("0", 2*nameSuffixBytes)) != nil {
		return fmt.Errorf(`%q is not a valid name prefix: use 1 to %d lowercase letters, digits, "-" and "_", and begin with a letter or digit`, prefix, 63-2*nameSuffixBytes)
	}
	return nil
}

// GenerateName returns a prefix with a random suffix.
func GenerateName(prefix string) string { return prefix + randomHex(nameSuffixBytes) }

// IsGeneratedName reports whether GenerateName could have returned the name.
func IsGeneratedName(name, prefix string) bool {
	suffix, found := strings.CutPrefix(name, prefix)
	random, err := hex.DecodeString(suffix)
	return found && err == nil && len(random) == nameSuffixBytes
}

// NewID returns a random identifier.
func NewID() string { return randomHex(idBytes) }

// NewSecret returns a random token for Ray's authentication.
func NewSecret() string { return randomHex(32) }

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	rand.Read(random)
	return hex.EncodeToString(random)
}

// DeriveID returns an identifier that depends on the parts and on nothing else.
func DeriveID(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:idBytes])
}

// ClusterRef identifies a cluster. A later cluster of the same name has another ID.
type ClusterRef struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// String returns NAME.ID, which is the id of a rayfleet_cluster.
func (r ClusterRef) String() string { return r.Name + "." + r.ID }

// ParseClusterRef reads what String writes.
func ParseClusterRef(text string) (ClusterRef, error) {
	name, id, _ := strings.Cut(text, ".")
	if CheckName(name) != nil || !idPattern.MatchString(id) {
		return ClusterRef{}, fmt.Errorf("%q is not the id of a cluster; write rayfleet_cluster.EXAMPLE.id, not its name", text)
	}
	return ClusterRef{Name: name, ID: id}, nil
}
