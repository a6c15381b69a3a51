# Installs one of the distribution's packages, whose name for apt and for dnf are the arguments. An empty name is not installed.
# An argument with several names asks for the first that the distribution has.
# shellcheck shell=sh

# Under a replaced root, the package would land on someone's own machine.
[ -z "$RAYFLEET_ROOT" ] || exit 1

if [ -n "$2" ] && command -v dnf >/dev/null; then
	for name in $2; do
		dnf -qy install "$name" && exit
	done
	exit 1
fi
[ -n "$1" ] && command -v apt-get >/dev/null || exit 1
install_with_apt() {
	for name in $1; do
		# A simulation needs no lock, so a busy apt cannot make one VM choose another package than the rest.
		apt-get -qq --simulate install "$name" >/dev/null 2>&1 && break
	done
	DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=60 install "$name"
}
# A new VM's own updates hold apt's locks at first.
for _ in $(seq 20); do
	apt-get -q update && install_with_apt "$1" && exit
	sleep 6
done
exit 1
