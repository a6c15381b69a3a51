package node

import (
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// A shell that interpreted these would change them, or fail at the unclosed quote.
const (
	awkwardLine = "it's \"$(pwd)\" `pwd` $HOME \\t * é日本"
	awkwardText = awkwardLine + "\n#second line\n"
)

func TestAwkwardTextReachesSetUpUnchanged(t *testing.T) {
	for place, docker := range map[string]*fleet.Docker{"on the machine": nil, "in a container": {Image: "ray"}} {
		t.Run(place, func(t *testing.T) {
			m := newMachine(t, "2.54.0")
			m.write("source/"+awkwardText, "content")
			settings := fleet.Settings{
				Docker: docker, Env: map[string]string{"TEXT": awkwardText}, Archives: map[string]fleet.Digest{},
				SetupCommands: []string{`printf %s "$TEXT" >seen`},
			}
			// No target is absolute, since the stand-in for a container has this machine's root.
			targets := []string{awkwardLine, "~/home/" + awkwardLine, "within/" + strings.ReplaceAll(awkwardLine, `\`, "") + "/last"}
			for _, target := range targets {
				settings.Archives[target] = m.upload("source", target)
			}
			if err := m.setUp(fleet.Template{Settings: settings}); err != nil || m.read("seen") != awkwardText {
				t.Fatalf("set-up saw %q and gave %v:\n%s", m.read("seen"), err, m.output)
			}
			for _, target := range targets {
				if got := m.read(strings.TrimPrefix(target, "~/") + "/" + awkwardText); got != "content" {
					t.Errorf("%s has %q", target, got)
				}
			}
		})
	}
}

func TestAwkwardTextReachesDockerAsWholeArguments(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.write("bin/docker", `#!/bin/sh
[ "$1" != run ] || printf '%s\0' "$@" >"$HOME/arguments"
echo ray, version 2.54.0`)
	docker := &fleet.Docker{Image: awkwardText, RunOptions: []string{"--label=a=" + awkwardText}}
	err := m.setUp(fleet.Template{Settings: fleet.Settings{Docker: docker}})
	if got := strings.Split(m.read("arguments"), "\x00"); err != nil || !slices.Contains(got, docker.Image) || !slices.Contains(got, docker.RunOptions[0]) {
		t.Errorf("docker was run with %q: %v", got, err)
	}
}
