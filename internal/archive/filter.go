package archive

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// DefaultExcludes match the directories that tools rewrite, which would otherwise look like edits.
var DefaultExcludes = []string{".git", ".terraform", "__pycache__"}

// terraformFiles change with each apply, and hold secrets.
var terraformFiles = []string{"*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json", "*tfplan"}

// Filter says what to leave out of a directory. Terraform's state, plan and variable files are always left out.
type Filter struct {
	// globs are matched against a name and against a path within the directory. A negated pattern cannot override them.
	globs []string
	// patterns are in gitignore syntax, and win over Git's own rules.
	patterns []string
	// legacyGlobs are matched as globs are, but a negated pattern wins over them.
	legacyGlobs  []string
	useGitignore bool
	// attribute is the name of the Terraform attribute in which the user adds an exclusion.
	attribute string
}

// FilesFilter returns the filter of a node's files. The patterns are in gitignore syntax, relative to the directory.
func FilesFilter(patterns []string, useGitignore bool) Filter {
	return Filter{globs: slices.Concat(DefaultExcludes, terraformFiles), patterns: patterns, useGitignore: useGitignore, attribute: "files_exclude"}
}

// misreadAsGlob matches the patterns that, read as globs, exclude what their author meant to keep.
var misreadAsGlob = regexp.MustCompile(`\[!|^/?\*+/$`)

// JobFilter returns the filter of a job's working directory. The patterns are in gitignore syntax.
// Version 0.1.0 read them as globs, so that "venv/" also matched a link. What it left out is still left out.
func JobFilter(patterns []string, useGitignore bool) Filter {
	filter := Filter{
		globs: slices.Clone(terraformFiles), patterns: patterns, legacyGlobs: slices.DeleteFunc(slices.Clone(patterns), misreadAsGlob.MatchString),
		useGitignore: useGitignore, attribute: "excludes",
	}
	if useGitignore {
		filter.globs = append(filter.globs, ".git")
	}
	return filter
}

// CheckPattern returns an error if a gitignore pattern is invalid or can match nothing. The pattern may have several lines.
func CheckPattern(pattern string) error {
	if strings.TrimSpace(pattern) == "" {
		return fmt.Errorf("%q is empty; remove it", pattern)
	}
	for line := range strings.Lines(pattern) {
		line = strings.TrimRight(line, "\r\n")
		switch bare := strings.TrimPrefix(line, "!"); {
		case strings.HasPrefix(bare, "./"):
			return fmt.Errorf(`%q matches nothing, because gitignore syntax has no "./"; write %q`, line, strings.Replace(line, "./", "/", 1))
		case strings.HasPrefix(bare, "../"):
			return fmt.Errorf("%q matches nothing, because it points outside the directory that is copied; write the path from the top of that directory", line)
		}
	}
	if problems := compile([]string{pattern}).Errors(); len(problems) > 0 {
		return fmt.Errorf("%q is not in gitignore syntax: %s", problems[0].Pattern, problems[0].Message)
	}
	return nil
}

func compile(patterns []string) *gitignore.Matcher {
	matcher := gitignore.New("")
	for _, pattern := range patterns {
		matcher.AddPatterns([]byte(pattern), "")
	}
	return matcher
}

// entry is a file, a directory or a link that a filter keeps.
type entry struct {
	fs.FileInfo
	// file is the absolute path. relative is the path from the source, or "." for the source itself.
	file, relative string
	// reincluded says that a negated pattern matches the entry.
	reincluded bool
	// gitIgnored is set only by a walk that reads Git's rules.
	gitIgnored bool
}

// matchingGlob returns the first glob that matches the entry's name or path, or "" if none does.
func (e entry) matchingGlob(globs []string) string {
	for _, glob := range globs {
		byName, _ := path.Match(strings.TrimSuffix(glob, "/"), e.Name())
		byPath, _ := path.Match(strings.Trim(glob, "/"), e.relative)
		if byName || byPath {
			return glob
		}
	}
	return ""
}

// walker is one walk of a source.
type walker struct {
	Filter
	matcher  *gitignore.Matcher
	readsGit bool
	visit    func(entry) error
}

// walk visits the source and then, in lexical order, what the filter keeps of it. It does not open a directory that is left out.
// With readsGit it marks what Git ignores, even if the filter keeps that.
func (f Filter) walk(source string, readsGit bool, visit func(entry) error) error {
	root, err := resolve(source)
	if err != nil {
		return err
	}
	info, err := os.Lstat(root)
	if err != nil {
		return err
	}
	top := entry{FileInfo: info, file: root, relative: "."}
	if err := visit(top); err != nil || !info.IsDir() {
		return err
	}
	w := walker{Filter: f, matcher: compile(f.patterns), readsGit: readsGit || f.useGitignore, visit: visit}
	var rules gitRules
	if w.readsGit {
		if rules, err = gitRulesFor(root); err != nil {
			return err
		}
	}
	return w.walkDir(top, rules)
}

// resolve returns an absolute path with no links in it. It resolves links before "..", as the operating system does.
func resolve(source string) (string, error) {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	current, err := os.Getwd()
	if err == nil {
		current, err = filepath.EvalSymlinks(current)
	}
	return filepath.Join(current, resolved), err
}

func (w walker) walkDir(dir entry, rules gitRules) error {
	children, err := os.ReadDir(dir.file)
	if err != nil {
		return err
	}
	for _, child := range children {
		info, err := child.Info()
		if err != nil {
			return err
		}
		found := entry{FileInfo: info, file: filepath.Join(dir.file, child.Name()), relative: path.Join(dir.relative, child.Name())}
		if err := w.walkEntry(found, dir, rules); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) walkEntry(e, parent entry, rules gitRules) (err error) {
	name := e.relative
	if e.IsDir() {
		name += "/"
	}
	match := w.matcher.MatchDetail(name)
	if match.Ignored || e.matchingGlob(w.globs) != "" || !match.Negate && e.matchingGlob(w.legacyGlobs) != "" {
		return nil
	}
	ignored := w.readsGit && (parent.gitIgnored || rules.ignores(e.file, e.IsDir()))
	e.reincluded, e.gitIgnored = match.Negate, ignored && !match.Negate
	if e.gitIgnored && w.useGitignore {
		return nil
	}
	if err := w.visit(e); err != nil || !e.IsDir() {
		return err
	}
	if ignored {
		// A negated pattern has re-included this directory. Drop Git's rules, or the one that ignores it would still match its contents.
		rules = emptyGitRules(e.file)
	}
	if w.readsGit {
		if rules, err = rules.enter(e.file); err != nil {
			return err
		}
	}
	return w.walkDir(e, rules)
}
