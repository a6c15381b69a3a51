"""Reserves one to three CPUs until a file appears: with a task, an actor and a placement group."""

import os
import sys
import time

import ray


def await_file(path: str) -> None:
    while not os.path.exists(path):
        time.sleep(0.1)


class Idle:
    pass


cpus, gate = int(sys.argv[1]), sys.argv[2]
ray.init()
if cpus > 1:
    actor = ray.remote(Idle).options(num_cpus=1).remote()
if cpus > 2:
    group = ray.util.placement_group([{"CPU": 1}])
    # The group counts whole, and the actor in it must not count again.
    member = ray.remote(Idle).options(num_cpus=0.5, placement_group=group).remote()
ray.get(ray.remote(await_file).remote(gate))
