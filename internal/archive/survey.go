package archive

import (
	"path/filepath"
	"slices"
	"strings"
)

// configurationFiles are uploaded unless the user excludes them, because leaving them out would change existing archives.
var configurationFiles = []string{"*.tf", "*.tf.json", "*.tofu", "*.tofu.json", ".terraform.lock.hcl", ".terraform"}

// Findings are the files in an upload that the user probably did not mean to include. Each path starts with its source.
type Findings struct {
	// GitIgnored lists what Git ignores. An ignored directory is listed once, with a trailing slash, instead of its files.
	GitIgnored []string
	// Configuration lists Terraform's configuration files, and ConfigurationPatterns the patterns that would exclude them.
	Configuration, ConfigurationPatterns []string
	// StateAndVariables are sources that are themselves a state, plan or variable file, which no filter leaves out.
	StateAndVariables []string
}

// Survey adds the findings of one source. The only files that it reads are Git's ignore rules, and only if gitIgnored is set.
// It stops without an error at anything unreadable, because packing the source reports that error.
func (found *Findings) Survey(source string, filter Filter, gitIgnored bool) {
	// outermostIgnored is the outermost ignored entry that the walk is at or in.
	var outermostIgnored string
	_ = filter.walk(source, gitIgnored, func(e entry) error {
		name := filepath.ToSlash(filepath.Join(source, e.relative))
		if e.IsDir() {
			name += "/"
		}
		if e.gitIgnored && (!strings.HasSuffix(outermostIgnored, "/") || !strings.HasPrefix(name, outermostIgnored)) {
			outermostIgnored = name
		}
		if e.gitIgnored && !e.IsDir() {
			found.GitIgnored = append(found.GitIgnored, outermostIgnored)
		}
		switch glob := e.matchingGlob(configurationFiles); {
		case e.relative == ".":
			if !e.IsDir() && e.matchingGlob(terraformFiles) != "" {
				found.StateAndVariables = append(found.StateAndVariables, name)
			}
		case glob != "" && !e.reincluded:
			found.Configuration, found.ConfigurationPatterns = append(found.Configuration, name), append(found.ConfigurationPatterns, glob)
		}
		return nil
	})
	for _, names := range []*[]string{&found.GitIgnored, &found.Configuration, &found.ConfigurationPatterns, &found.StateAndVariables} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
}
