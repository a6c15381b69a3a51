import os

from ray import serve


@serve.deployment
class Echo:
    def __init__(self, text):
        if text == "broken":
            raise ValueError("the model cannot be loaded")
        self.text = text

    def __call__(self, _request):
        return f"{self.text} {os.environ['RAY_CLOUD_INSTANCE_ID']} {os.getpid()}"


def build(args):
    return Echo.bind(args.get("text", "first"))
