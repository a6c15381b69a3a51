# Installs one of the distribution's packages, whose name for apt and for dnf are the arguments. An empty name is not installed.
# An argument with several names asks for the first that the distribution has.
# shellcheck shell=sh

# Under a replaced root, the package would land on someone's own machine.
[ -z "$RAYFLEET_ROOT" ] || exit 1

# The choice depends only on what the distribution has, so that an install that fails cannot give one VM another package than the rest.
choose() {
	for name in $1; do
		$2 "$name" >/dev/null 2>&1 && break
	done
	echo "$name"
}

if [ -n "$2" ] && command -v dnf >/dev/null; then
	dnf -q makecache && dnf -qy install "$(choose "$2" 'dnf -q --cacheonly info')"
	exit
fi
[ -n "$1" ] && command -v apt-get >/dev/null || exit 1
# A new VM's own updates hold apt's locks at first.
for _ in $(seq 20); do
	apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=60 install "$(choose "$1" 'apt-cache show')" && exit
	sleep 6
done
exit 1
