"""A Serve application of two deployments that limit their replicas on each node."""

from concurrent.futures import Future, ThreadPoolExecutor

from ray import serve


def deploy(pairs: int, singles: int) -> Future[object]:
    """Starts or resizes the application. The future is done when all its replicas run."""

    # A class that is defined in a function is sent to the nodes by value.
    class Replica:
        def __init__(self, *downstream: object) -> None:
            pass

    # With a fixed version, Serve keeps the running replicas when only their number changes.
    base = serve.deployment(Replica, version="1", ray_actor_options={"num_cpus": 0.1})
    single = base.options(name="Single", num_replicas=singles, max_replicas_per_node=1)
    pair = base.options(name="Pair", num_replicas=pairs, max_replicas_per_node=2)
    serve.start(proxy_location="Disabled")
    return ThreadPoolExecutor().submit(serve.run, pair.bind(single.bind()), route_prefix=None)
