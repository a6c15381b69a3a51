"""A Serve application that says which version of Ray answers."""

import ray
from ray import serve


@serve.deployment
class Model:
    def __call__(self) -> dict[str, str]:
        return {"ray": ray.__version__}


model = Model.bind()  # type: ignore[attr-defined]
