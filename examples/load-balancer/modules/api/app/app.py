"""A Serve application that says which version of Ray answers."""

import ray
from ray import serve


@serve.deployment
class Model:
    def __call__(self) -> str:
        return f"Ray {ray.__version__} answered"


model = Model.bind()  # type: ignore[attr-defined]
