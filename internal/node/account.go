package node

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// becomeUser makes the shell run as an account. It uses getent, which also finds accounts in a directory service such as LDAP.
func becomeUser(ctx context.Context, sh *shell, name string) error {
	entry, err := sh.withoutProfile().output(ctx, "getent", "passwd", name)
	fields := strings.Split(strings.TrimSpace(entry), ":")
	if err != nil || len(fields) != 7 {
		if sh.inContainer {
			return fmt.Errorf("the container has no account %q; with docker, user names an account in the container's image, so correct or remove it", name)
		}
		return fmt.Errorf("the VM has no account %q; set user to an account of the image, such as ubuntu or ec2-user, or create it in host_commands", name)
	}
	uid, gid, home, loginShell := fields[2], fields[3], fields[5], fields[6]
	account := []string{"USER=" + name, "LOGNAME=" + name, "SHELL=" + loginShell}
	switch {
	case sh.inContainer:
		sh.user, account = name, append(account, "HOME="+home)
	case uid != strconv.Itoa(os.Geteuid()):
		if _, err := os.Stat(home); err != nil {
			return fmt.Errorf("the account %q has no home directory (%w); create it in host_commands", name, err)
		}
		sh.user, sh.group, sh.settings.WorkDir, account = name, gid, home, append(account, "HOME="+home)
	}
	sh.env = append(account, sh.env...)
	return nil
}

// owner returns the numeric IDs of the shell's account and of its group.
func (s shell) owner(ctx context.Context) (uid, gid int, err error) {
	output, err := s.withoutProfile().output(ctx, "/bin/sh", "-c", "id -u && id -g")
	ids := strings.Fields(output)
	if err == nil {
		// Docker may print warnings first.
		_, err = fmt.Sscan(strings.Join(ids[max(len(ids)-2, 0):], " "), &uid, &gid)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("`id` printed %q", output)
	}
	return uid, gid, nil
}

// checkShell fails if the user's scripts stop the shell from running a command after them.
func (n *node) checkShell(ctx context.Context, sh shell, scripts string) error {
	const proof = "rayfleet: the shell works"
	output, err := sh.output(ctx, "echo", proof)
	if strings.Contains(output, proof) {
		return nil
	}
	_, _ = n.output.Write([]byte(output))
	if err != nil {
		return fmt.Errorf("%s %w; the node's log has its output", scripts, err)
	}
	return fmt.Errorf("%s ended the shell, so no command can run after it; remove its exit or exec", scripts)
}
