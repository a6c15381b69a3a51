package driver

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// ViaSSH is the kind of tunnel that every cloud has.
const ViaSSH = "ssh"

// Tunnel is a command that forwards a port of the user's machine to the head's dashboard and Jobs API.
type Tunnel struct {
	// Via is the kind of tunnel, as the --via flag names it.
	Via     string `json:"via"`
	Command string `json:"command"`
	// Needs says what must be in place for the command to work.
	Needs string `json:"needs"`
}

// TunnelEnds says what a tunnel connects.
type TunnelEnds struct {
	Location       fleet.Location
	Network        fleet.Network
	HeadID, HeadIP string
	// LocalPort is on the user's machine.
	LocalPort string
	// Dashboard is the dashboard's address as the head sees it.
	Dashboard url.URL
}

// SSHFlags returns the flags that make ssh forward the port and run no command.
func (t TunnelEnds) SSHFlags() []string {
	return []string{"-N", "-L", t.LocalPort + ":" + t.Dashboard.Host}
}

// SSHCommand returns an ssh command that forwards the port. The destination is already quoted for the shell.
func (t TunnelEnds) SSHCommand(destination string) string {
	return "ssh " + ShellLine(t.SSHFlags()...) + " " + destination
}

var plainWord = regexp.MustCompile(`^[\w@=:,./-]+$`)

// ShellLine joins words into a command for the user to copy, and quotes only the words that need it.
func ShellLine(words ...string) string {
	line := make([]string, len(words))
	for i, word := range words {
		if line[i] = word; !plainWord.MatchString(word) {
			line[i] = fleet.ShellQuote(word)
		}
	}
	return strings.Join(line, " ")
}
