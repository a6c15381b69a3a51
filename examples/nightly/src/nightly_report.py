"""Sums a few shards on the cluster's workers."""

import ray


def total(shard: int) -> int:
    return sum(range(shard * 1000, (shard + 1) * 1000))


if __name__ == "__main__":
    print("total:", sum(ray.get([ray.remote(total).remote(shard) for shard in range(2)])))
