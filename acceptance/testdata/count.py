"""Counts with an actor, and holds a task and a placement group, until a file appears. Fails if any of them is disturbed."""

import os
import sys
import threading
import time

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

PROGRESS, STOP = sys.argv[1:]
WANTS_ACTOR = PROGRESS + ".wants-actor"


@ray.remote(num_cpus=0.1, max_restarts=0)
class Counter:
    count = 0

    def add(self) -> int:
        self.count += 1
        return self.count


@ray.remote(num_cpus=0.1, max_retries=0)
def wait_for_stop() -> bool:
    while not os.path.exists(STOP):
        time.sleep(0.1)
    return True


def start_actors() -> None:
    """Starts an actor, which needs the GCS, whenever a file asks for one. It then removes the file."""
    while True:
        if os.path.exists(WANTS_ACTOR):
            ray.get(Counter.remote().add.remote())
            os.remove(WANTS_ACTOR)
        time.sleep(0.1)


# On the local cloud, where a host name is the VM's ID, a driver attaches to the head's raylet unless it names its own node.
ray.init()
for node in ray.nodes():
    if node["Labels"]["rayfleet.io/hostname"] == os.environ["RAY_CLOUD_INSTANCE_ID"]:
        ray.shutdown()
        ray.init(_node_ip_address=node["NodeManagerAddress"])

group = ray.util.placement_group([{"CPU": 0.1}])
counter = Counter.options(
    name="counter", namespace="test", scheduling_strategy=PlacementGroupSchedulingStrategy(group)
).remote()
task = wait_for_stop.remote()
threading.Thread(target=start_actors, daemon=True).start()
count = 0
while not os.path.exists(STOP):
    count += 1
    assert ray.get(counter.add.remote()) == count
    with open(PROGRESS, "a") as progress:
        progress.write(".")
    time.sleep(0.2)
assert ray.get(task)
assert ray.util.placement_group_table(group)["state"] == "CREATED"
print("counted to", count)
