"""A Serve application that greets whoever asks."""

from ray import serve
from starlette.requests import Request


@serve.deployment
class Greeter:
    def __init__(self, greeting: str) -> None:
        if not greeting:
            raise ValueError("the greeting is empty")
        self.greeting = greeting

    def __call__(self, request: Request) -> str:
        return f"{self.greeting}, {request.query_params.get('name', 'world')}!\n"


def build(args: dict[str, str]) -> serve.Application:
    return Greeter.bind(args["greeting"])  # type: ignore[attr-defined]
