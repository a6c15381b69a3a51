#!/bin/bash
# Fetches Rayfleet's agent from the store and runs it under systemd. A VM on which that fails, or whose agent ends, ends itself.
set -euo pipefail

# Off a real VM the machine is replaced whole or not at all, so that no real part is reached by oversight.
if [ -n "${RAYFLEET_ROOT:-}" ]; then
	: "${RAYFLEET_METADATA:?}" "${RAYFLEET_SYSTEMCTL:?}" "${RAYFLEET_POWER_OFF:?}"
else
	RAYFLEET_ROOT='' RAYFLEET_METADATA=${RAYFLEET_METADATA:-http://169.254.169.254} RAYFLEET_SYSTEMCTL=systemctl RAYFLEET_POWER_OFF=poweroff
fi
dir=$RAYFLEET_ROOT/opt/rayfleet
units=$RAYFLEET_ROOT/etc/systemd/system

#CLOUD_FUNCTIONS

end_vm() {
	delete_vm || true
	"$RAYFLEET_POWER_OFF"
}

# A head outlives a reboot, for which systemd stops the agent.
after_agent() {
	local is_head=@IS_HEAD@
	[[ $is_head == true && $("$RAYFLEET_SYSTEMCTL" list-jobs) =~ (reboot|kexec)\.target ]] || end_vm
}

# On a later boot systemd starts the agent, which resumes a head and ends a worker.
[ ! -e "$units/rayfleet.service" ] || exit 0
trap end_vm EXIT
mkdir -p "$dir" "$units"
cd "$dir"
{
	echo '#!/bin/bash'
	declare -p RAYFLEET_METADATA RAYFLEET_POWER_OFF RAYFLEET_SYSTEMCTL
	declare -f
	echo after_agent
} >end
base64 -d >seed.json <<<'@SEED@'

deadline=$((SECONDS + ${RAYFLEET_FETCH_SECONDS:-600}))
until fetch_agent agent && sha256sum --check --status <<<'@DIGEST@  agent'; do
	if ((SECONDS >= deadline)); then
		echo "rayfleet: could not fetch an agent with the right checksum" >&2
		exit 1
	fi
	sleep 3
done
chmod 700 agent end

# Ubuntu restarts services after an automatic update, and that would end the VM.
mkdir -p "$RAYFLEET_ROOT/etc/needrestart/conf.d"
cat >"$RAYFLEET_ROOT/etc/needrestart/conf.d/rayfleet.conf" <<'END'
$nrconf{override_rc}{qr(^(rayfleet|docker|containerd))} = 0;
END

# An update of a driver takes the GPUs from running work, and one of Docker stops the container.
mkdir -p "$RAYFLEET_ROOT/etc/apt/apt.conf.d"
cat >"$RAYFLEET_ROOT/etc/apt/apt.conf.d/99rayfleet" <<'END'
Unattended-Upgrade::Package-Blacklist { ".*nvidia"; "cuda"; "libcuda"; "linux-"; "docker"; "containerd"; "runc"; };
Unattended-Upgrade::Automatic-Reboot "false";
END
"$RAYFLEET_SYSTEMCTL" stop 'dnf-automatic*.timer' || true

cat >"$units/rayfleet.service" <<END
[Unit]
Description=Rayfleet node
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=$dir/agent node --seed $dir/seed.json
ExecStopPost=$dir/end
LimitNOFILE=1048576
LimitMEMLOCK=infinity
TasksMax=infinity
OOMPolicy=continue

[Install]
WantedBy=multi-user.target
END
# cloud-init runs this only once, so a VM that lost these files in a crash would have nothing to end it.
sync agent end seed.json "$units/rayfleet.service"
"$RAYFLEET_SYSTEMCTL" daemon-reload
"$RAYFLEET_SYSTEMCTL" enable --now --no-block rayfleet.service
trap - EXIT
