"""Runs tasks of one CPU each until a file appears."""

import os
import sys
import time

import ray


def await_file(path: str) -> None:
    while not os.path.exists(path):
        time.sleep(0.1)


count, gate = sys.argv[1:]
ray.init()
ray.get([ray.remote(await_file).remote(gate) for _ in range(int(count))])
