"""Changes Serve's running controller, so that it starts a new replica before it stops an old one.

The autoscaler runs this as a job, once for each process of the controller. Serve's API has no way to ask for this.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import ray
from ray.experimental import internal_kv
from ray.serve._private import cluster_node_info_cache, common, deployment_state, proxy_state

# These two must match serve_config.go and serve.go.
SERVICE_VARIABLE = "RAYFLEET_SERVICE"
STOPS_FIRST_NAMESPACE = "rayfleet_stops_first"
READ_INTERVAL_S = 0.5


@dataclass
class Drains:
    """Reads which nodes are draining. Serve can move replicas off such nodes, but by itself never learns of any."""

    deadlines_ms: dict[str, float]
    read_at: float = -math.inf

    def __call__(self) -> dict[str, float]:
        if time.monotonic() - self.read_at > READ_INTERVAL_S:
            # Ray gives 0 for a drain without a deadline, which Serve would take as one that has passed.
            draining = ray._private.state.state.get_draining_nodes()
            self.deadlines_ms = {node: deadline or math.inf for node, deadline in draining.items()}
            self.read_at = time.monotonic()
        return self.deadlines_ms


def starts_first(state: Any) -> bool:
    """Reports whether the deployment belongs to a service, and the cluster has room for one more replica."""
    runtime_env = state._target_state.info.replica_config.ray_actor_options.get("runtime_env") or {}
    return SERVICE_VARIABLE in runtime_env.get("env_vars", {}) and (
        internal_kv._internal_kv_get(state._id.app_name, namespace=STOPS_FIRST_NAMESPACE) != b"true"
    )


def scale_replicas(original: Callable[..., Any], state: Any) -> Any:
    """Keeps each outdated replica until a new one runs in its place."""
    states, target = common.ReplicaState, state._target_state

    def outdated(*among: Any) -> list[Any]:
        return [r for r in state._replicas.get(list(among)) if r.version.requires_actor_restart(target.version)]

    def stop(replicas: list[Any], graceful: bool) -> None:
        for replica in state._replicas.pop():
            if replica in replicas:
                state._stop_replica(replica, graceful_stop=graceful)
            else:
                state._replicas.add(replica.actor_details.state, replica)

    serving = outdated(states.RUNNING, states.UPDATING)
    wanted = target.target_num_replicas
    if not wanted or not (serving or outdated(states.PENDING_MIGRATION)) or not starts_first(state):
        return original(state)

    replaced = max(state._replicas.count(states=[states.RUNNING, states.UPDATING]) - wanted, 0)
    stop(outdated(states.STARTING), graceful=False)
    stop(serving[:replaced], graceful=True)
    # Serve itself replaces a fifth of the replicas at a time.
    extra = min(len(serving[replaced:]), max(wanted // 5, 1))
    with (
        mock.patch.object(target, "target_num_replicas", wanted + extra),
        mock.patch.object(state, "_check_and_stop_outdated_version_replicas", lambda: False),
    ):
        return original(state)


def broadcast_replicas(original: Callable[..., Any], state: Any) -> Any:
    """Keeps the old replicas in use when the new ones fail to start. Otherwise the proxies would answer 503."""
    if not state._terminally_failed() or not state.get_running_replica_infos():
        return original(state)
    with mock.patch.object(state, "_terminally_failed", lambda: False):
        return original(state)


def start_proxy(original: Callable[..., Any], manager: Any, name: str, node_id: str, node_ip_address: str) -> Any:
    """Gives each proxy its own node's address where the nodes share a machine, so that they do not share a socket."""
    options = manager._http_options
    if options.host.startswith("127.") and options.host != "127.0.0.1":
        options = options.copy(update={"host": node_ip_address})
    with mock.patch.object(manager, "_http_options", options):
        return original(manager, name=name, node_id=node_id, node_ip_address=node_ip_address)


def wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a method. If an earlier release has replaced it, the wrapper still gets Serve's own."""
    current = getattr(owner, name)
    original = getattr(current, "serves_own", current)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    method.serves_own = original  # type: ignore[attr-defined]
    setattr(owner, name, method)


def patch(_controller: object) -> None:
    """Runs in the controller. It changes nothing if this version of Ray lacks something that the changes use."""
    state = deployment_state.DeploymentState
    nodes = cluster_node_info_cache.DefaultClusterNodeInfoCache
    needed = [
        (state, "migrate_replicas_on_draining_nodes"),
        (state, "scale_deployment_replicas"),
        (state, "_check_and_stop_outdated_version_replicas"),
        (state, "_stop_replica"),
        (state, "_terminally_failed"),
        (state, "broadcast_running_replicas_if_changed"),
        (state, "get_running_replica_infos"),
        (deployment_state.DeploymentVersion, "requires_actor_restart"),
        (deployment_state.ReplicaStateContainer, "pop"),
        (proxy_state.ProxyStateManager, "_start_proxy"),
        (nodes, "get_draining_nodes"),
    ]
    missing = [f"{owner.__name__}.{name}" for owner, name in needed if not hasattr(owner, name)]
    if missing:
        raise RuntimeError(f"Ray {ray.__version__} lacks {', '.join(missing)}")
    drains = Drains({})
    drains()
    wrap(nodes, "get_draining_nodes", lambda _original, _cache: drains())
    wrap(state, "scale_deployment_replicas", scale_replicas)
    wrap(state, "broadcast_running_replicas_if_changed", broadcast_replicas)
    wrap(proxy_state.ProxyStateManager, "_start_proxy", start_proxy)


if __name__ == "__main__":
    ray.init(log_to_driver=False)
    ray.get(ray.get_actor("SERVE_CONTROLLER_ACTOR", namespace="serve").__ray_call__.remote(patch))
