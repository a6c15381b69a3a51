"""Submits a burst of tasks that never end, and prints one line of JSON once they all run.

The first argument is a JSON list of {"resources", "count"}, and the second an empty directory.
The output has the tasks of each node, by their indexes in that list. The tasks end with this program, when its input is closed.
"""

import json
import os
import sys
import time
from pathlib import Path

import ray
from ray.autoscaler.v2.sdk import get_cluster_status


@ray.remote(max_retries=0)
def hold(directory: str, shape: int, number: int) -> None:
    Path(directory, f"{ray.get_runtime_context().get_node_id()}.{shape}.{number}").touch()
    while True:
        time.sleep(60)


def await_launches() -> None:
    """Ray's one-machine provider starts nodes one after another, where a cloud would have started them all at once."""
    while True:
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        if not status.pending_launches and not status.pending_nodes:
            return
        time.sleep(0.5)


def main() -> None:
    shapes, directory = json.loads(sys.argv[1]), sys.argv[2]
    ray.init(log_to_driver=False)
    started = time.monotonic()
    refs = []
    for index, shape in enumerate(shapes):
        custom = shape["resources"]
        task = hold.options(num_cpus=custom.pop("CPU"), num_gpus=custom.pop("GPU", 0), resources=custom)
        refs += [task.remote(directory, index, number) for number in range(shape["count"])]
    while len(os.listdir(directory)) < len(refs):
        failed, _ = ray.wait(refs, timeout=0.1)
        ray.get(failed)
    seconds = time.monotonic() - started
    if "RAY_FAKE_CLUSTER" in os.environ:
        await_launches()

    running = [name.split(".") for name in os.listdir(directory)]
    # The nodes are listed in the order in which they took their first task, with the idle ones last.
    order = [path.name.split(".")[0] for path in sorted(Path(directory).iterdir(), key=os.path.getmtime)]
    order += [node["NodeID"] for node in ray.nodes()]
    nodes = [
        {
            "group": node["Labels"].get("ray.io/node-group"),
            "tasks": sorted(int(shape) for node_id, shape, _ in running if node_id == node["NodeID"]),
        }
        for node in sorted(ray.nodes(), key=lambda node: order.index(node["NodeID"]))
        if node["Alive"] and "node:__internal_head__" not in node["Resources"]
    ]
    with os.fdopen(3, "w") as answer:
        print(json.dumps({"seconds": seconds, "nodes": nodes}), file=answer)
    sys.stdin.read()


if __name__ == "__main__":
    main()
