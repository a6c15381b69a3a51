"""Asks a worker for the time."""

from datetime import datetime, timezone

import ray


def report() -> str:
    return f"report of {datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC"


if __name__ == "__main__":
    print(ray.get(ray.remote(report).remote()))
