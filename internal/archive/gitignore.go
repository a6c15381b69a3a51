package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// gitRules are the ignore rules that have been read so far for the files below one directory.
type gitRules struct {
	root    string
	matcher *gitignore.Matcher
}

// emptyGitRules returns rules that know nothing of the directories above root.
func emptyGitRules(root string) gitRules { return gitRules{root: root, matcher: gitignore.New("")} }

func isRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// repositoryRules returns the user's global ignore rules and those of the repository's info/exclude.
func repositoryRules(root string) (gitRules, error) {
	rules := gitRules{root: root, matcher: gitignore.New(root)}
	// The library finds info/exclude only where .git is a directory.
	return rules, rules.read(filepath.Join(commonGitDir(root), "info", "exclude"), root)
}

// commonGitDir follows the .git file of a submodule or a linked worktree to the repository's own directory.
func commonGitDir(root string) string {
	follow := func(dir, file, prefix, otherwise string) string {
		text, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return otherwise
		}
		target := strings.TrimSpace(strings.TrimPrefix(string(text), prefix))
		if filepath.IsAbs(target) {
			return target
		}
		return filepath.Join(dir, target)
	}
	gitDir := follow(root, ".git", "gitdir:", filepath.Join(root, ".git"))
	return follow(gitDir, "commondir", "", gitDir)
}

// gitRulesFor returns the rules for the entries of dir, which is an absolute path.
// Outside a repository, the rules of the directories above dir do not apply.
func gitRulesFor(dir string) (gitRules, error) {
	top := dir
	for !isRepository(top) && filepath.Dir(top) != top {
		top = filepath.Dir(top)
	}
	if top == dir || !isRepository(top) {
		return emptyGitRules(dir).enter(dir)
	}
	above, err := gitRulesFor(filepath.Dir(dir))
	if err != nil {
		return above, err
	}
	if above.ignores(dir, true) {
		// The user named this directory, so the rule that ignores all of it does not count.
		above = emptyGitRules(dir)
	}
	return above.enter(dir)
}

// enter returns the rules for the entries of dir, given those of its parent. As in Git, a nested repository has only its own.
func (r gitRules) enter(dir string) (_ gitRules, err error) {
	if isRepository(dir) {
		if r, err = repositoryRules(dir); err != nil {
			return r, err
		}
	}
	return r, r.read(filepath.Join(dir, ".gitignore"), dir)
}

// read adds the patterns of a file, if there is one, for what is below dir.
func (r gitRules) read(file, dir string) error {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	text, err := os.ReadFile(file)
	if err == nil {
		// Windows PowerShell writes UTF-16.
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return fmt.Errorf("reading the ignore rules: %w", err)
	}
	r.matcher.AddPatterns(text, r.relative(dir))
	return nil
}

func (r gitRules) ignores(file string, isDir bool) bool {
	return r.matcher.MatchPath(r.relative(file), isDir)
}

// relative returns a path below the root as the matcher takes it.
func (r gitRules) relative(file string) string {
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(file, r.root)), "/")
}
