package convert

import (
	"maps"
	"slices"
)

func (c *converter) machines() []*machine {
	machines := []*machine{c.head}
	for _, g := range c.groups {
		machines = append(machines, g.machine)
	}
	return machines
}

// inherit moves to the cluster what every machine has, so that it is written once.
func (c *converter) inherit() {
	var all []*settings
	for _, m := range c.machines() {
		all = append(all, &m.settings)
	}
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.image })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.diskGB })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.launchTemplate })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.docker })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.user })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.activate })
	shareValue(&c.shared, all, func(s *settings) *expression { return &s.pythonVersion })
	c.shared.env = shareEntries(all, func(s *settings) map[string]string { return s.env })
	c.shared.secretEnv = shareEntries(all, func(s *settings) map[string]expression { return s.secretEnv })
	c.shared.flags = shareItems(all, func(s *settings) *[]string { return &s.flags })
	c.shared.extras = shareItems(all, func(s *settings) *[]string { return &s.extras })
	c.shared.hostCommands = shareFirstCommands(all, func(s *settings) *[]string { return &s.hostCommands })
	c.shared.setupCommands = shareFirstCommands(all, func(s *settings) *[]string { return &s.setupCommands })
}

func shareValue(shared *settings, all []*settings, field func(*settings) *expression) {
	first := *field(all[0])
	if slices.ContainsFunc(all, func(s *settings) bool { return *field(s) != first }) {
		return
	}
	*field(shared) = first
	for _, s := range all {
		*field(s) = ""
	}
}

func shareEntries[V comparable](all []*settings, field func(*settings) map[string]V) map[string]V {
	shared := maps.Clone(field(all[0]))
	for _, s := range all {
		maps.DeleteFunc(shared, func(key string, wanted V) bool {
			own, has := field(s)[key]
			return !has || own != wanted
		})
	}
	for _, s := range all {
		for key := range shared {
			delete(field(s), key)
		}
	}
	return shared
}

func shareItems(all []*settings, field func(*settings) *[]string) []string {
	shared := slices.Clone(*field(all[0]))
	for _, s := range all {
		shared = slices.DeleteFunc(shared, func(item string) bool { return !slices.Contains(*field(s), item) })
	}
	for _, s := range all {
		*field(s) = slices.DeleteFunc(*field(s), func(item string) bool { return slices.Contains(shared, item) })
	}
	return shared
}

// shareFirstCommands takes only a common beginning, because the cluster's commands run first.
func shareFirstCommands(all []*settings, field func(*settings) *[]string) []string {
	shared := *field(all[0])
	for _, s := range all {
		own, same := *field(s), 0
		for same < min(len(shared), len(own)) && shared[same] == own[same] {
			same++
		}
		shared = shared[:same]
	}
	for _, s := range all {
		*field(s) = (*field(s))[len(shared):]
	}
	return shared
}
