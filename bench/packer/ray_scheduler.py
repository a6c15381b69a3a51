"""Plans one scenario with the installed Ray's ResourceDemandScheduler.

Reads the problem from standard input, and prints one JSON object: the launches,
the units left unmet, and the seconds that scheduling took. It starts no cluster.
"""

import argparse
import json
import logging
import signal
import sys
import time
from types import FrameType
from typing import NoReturn, TypedDict

import ray
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.schema import AutoscalerInstance
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated import autoscaler_pb2, common_pb2, instance_manager_pb2


class Group(TypedDict):
    name: str
    resources: dict[str, float]
    labels: dict[str, str]
    min: int
    max: int


class Node(TypedDict):
    group: str
    count: int
    total: dict[str, float]
    available: dict[str, float]
    labels: dict[str, str]


class Constraint(TypedDict):
    key: str
    negated: bool
    values: list[str]


class Demand(TypedDict):
    resources: dict[str, float]
    count: int
    selectors: list[list[Constraint]]


class PlacementGroup(TypedDict):
    strategy: str
    bundles: list[Demand]


class Problem(TypedDict):
    """A scenario as ray.go writes it, with defaults filled in and selectors parsed."""

    groups: list[Group]
    nodes: list[Node]
    demands: list[Demand]
    placement_groups: list[PlacementGroup]
    max_workers: int | None


PLACEMENT_CONSTRAINTS = {
    "STRICT_PACK": ResourceRequestUtil.PlacementConstraintType.AFFINITY,
    "STRICT_SPREAD": ResourceRequestUtil.PlacementConstraintType.ANTI_AFFINITY,
}
OPERATORS = {
    False: common_pb2.LabelSelectorOperator.LABEL_OPERATOR_IN,
    True: common_pb2.LabelSelectorOperator.LABEL_OPERATOR_NOT_IN,
}


def as_tuples(selector: list[Constraint]) -> list[tuple[str, int, list[str]]]:
    return [(c["key"], OPERATORS[c["negated"]], c["values"]) for c in selector]


def resource_request(
    demand: Demand,
    strategy: str = "",
    group_label: str = "",
) -> autoscaler_pb2.ResourceRequest:
    # Ray scores a request without a selector below one with an empty selector.
    selectors = [as_tuples(selector) for selector in demand["selectors"] or [[]]]
    placement = []
    if strategy in PLACEMENT_CONSTRAINTS:
        placement.append((PLACEMENT_CONSTRAINTS[strategy], group_label, ""))
    return ResourceRequestUtil.make(demand["resources"], placement, selectors)


def placement_group_request(group: PlacementGroup, label: str) -> autoscaler_pb2.GangResourceRequest:
    requests = []
    for bundle in group["bundles"]:
        request = resource_request(bundle, group["strategy"], label)
        requests += [request] * bundle["count"]
    return autoscaler_pb2.GangResourceRequest(requests=requests)


def node_type(group: Group) -> NodeTypeConfig:
    return NodeTypeConfig(
        name=group["name"],
        min_worker_nodes=group["min"],
        max_worker_nodes=group["max"],
        resources=group["resources"],
        labels=group["labels"],
    )


def running_instance(node: Node, name: str) -> AutoscalerInstance:
    return AutoscalerInstance(
        cloud_instance_id=name,
        ray_node=autoscaler_pb2.NodeState(
            node_id=name.encode(),
            ray_node_type_name=node["group"],
            total_resources=node["total"],
            available_resources=node["available"],
            labels=node["labels"],
        ),
        im_instance=instance_manager_pb2.Instance(
            instance_id=name,
            node_id=name,
            instance_type=node["group"],
            status=instance_manager_pb2.Instance.RAY_RUNNING,
            node_kind=instance_manager_pb2.NodeKind.WORKER,
        ),
    )


def scheduling_request(problem: Problem) -> SchedulingRequest:
    placement_groups = enumerate(problem["placement_groups"])
    return SchedulingRequest(
        disable_launch_config_check=True,
        max_num_nodes=problem["max_workers"],
        node_type_configs={g["name"]: node_type(g) for g in problem["groups"]},
        current_instances=[
            running_instance(node, f"{entry}-{machine}")
            for entry, node in enumerate(problem["nodes"])
            for machine in range(node["count"])
        ],
        resource_requests=[
            autoscaler_pb2.ResourceRequestByCount(
                request=resource_request(demand),
                count=demand["count"],
            )
            for demand in problem["demands"]
        ],
        gang_resource_requests=[placement_group_request(group, f"_PG_{i}") for i, group in placement_groups],
    )


def give_up(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise TimeoutError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, required=True, help="in seconds")
    arguments = parser.parse_args()
    logging.disable(logging.CRITICAL)
    request = scheduling_request(json.load(sys.stdin))

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, arguments.limit)
    start = time.perf_counter()
    try:
        reply = ResourceDemandScheduler().schedule(request)
        seconds = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        print(json.dumps({"version": ray.__version__, "seconds": arguments.limit}))
        return

    unmet = len(reply.infeasible_resource_requests)
    unmet += sum(len(pg.requests) for pg in reply.infeasible_gang_resource_requests)
    result = {
        "version": ray.__version__,
        "finished": True,
        "seconds": seconds,
        "launch": {order.instance_type: order.count for order in reply.to_launch},
        "unmet": unmet,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
