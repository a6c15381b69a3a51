package dirlock

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// shownArguments covers the program and its subcommand. It leaves out the flags, which may be long or secret.
const shownArguments = 2

// HolderOf returns the process that holds a directory's lock, if there is one and this user may inspect it.
func HolderOf(dir string) (Holder, bool) {
	info, err := os.Stat(dir)
	if err != nil {
		return Holder{}, false
	}
	locks, err := os.ReadFile("/proc/locks")
	if err != nil {
		return Holder{}, false
	}
	inode := fmt.Sprintf(":%d", info.Sys().(*syscall.Stat_t).Ino)
	for line := range strings.Lines(string(locks)) {
		// A line reads "1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF".
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || !strings.HasSuffix(fields[5], inode) {
			continue
		}
		if pid, err := strconv.Atoi(fields[4]); err == nil {
			if holder, found := describe(pid, info); found {
				return holder, true
			}
		}
	}
	return Holder{}, false
}

// describe returns the process only if it has the directory open. An inode number alone could match on another device,
// and the devices cannot be compared: on some file systems, /proc/locks and stat give different ones.
func describe(pid int, dir os.FileInfo) (Holder, bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Holder{}, false
	}
	descriptors, _ := proc.FileDescriptors()
	hasOpen := slices.ContainsFunc(descriptors, func(descriptor uintptr) bool {
		opened, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor))
		return err == nil && os.SameFile(opened, dir)
	})
	stat, err := proc.Stat()
	if err != nil || !hasOpen {
		return Holder{}, false
	}
	args, _ := proc.CmdLine()
	return Holder{PID: pid, Command: strings.Join(args[:min(len(args), shownArguments)], " "), Stopped: strings.EqualFold(stat.State, "T")}, true
}
