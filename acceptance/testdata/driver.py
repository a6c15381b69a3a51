"""A Ray driver that runs each line of its input, and answers with one line of JSON."""

import json
import os
import sys
import time
import traceback

import ray
from ray.autoscaler.sdk import request_resources  # noqa: F401
from ray.util import placement_group, remove_placement_group  # noqa: F401


@ray.remote(max_retries=0)
def hold(name):
    """Runs until release(name), and returns its node's labels."""
    labels = ray.get_runtime_context().get_node_labels()
    with open(os.path.join(SIGNALS, name + ".on." + labels["rayfleet.io/hostname"]), "w"):
        pass
    while not os.path.exists(os.path.join(SIGNALS, name)):
        time.sleep(0.1)
    return labels


@ray.remote
def labels():
    return ray.get_runtime_context().get_node_labels()


@ray.remote
class Resident:
    def where(self) -> dict[str, object]:
        return {"VM": ray.get_runtime_context().get_node_labels()["rayfleet.io/hostname"], "PID": os.getpid()}


def release(name):
    with open(os.path.join(SIGNALS, name), "w"):
        pass


def holders(name):
    prefix = name + ".on."
    return sorted(file[len(prefix) :] for file in os.listdir(SIGNALS) if file.startswith(prefix))


def get(refs):
    return ray.get(refs, timeout=180)


SIGNALS = sys.argv[1]
answers = os.fdopen(3, "w", buffering=1)
ray.init(log_to_driver=False)
for line in sys.stdin:
    try:
        exec(line, globals())  # noqa: S102 - running its input is its job
        print(json.dumps({"answer": globals().pop("answer", None)}), file=answers)
    except Exception:  # noqa: BLE001 - the test is told of any failure
        print(json.dumps({"error": traceback.format_exc()}), file=answers)
