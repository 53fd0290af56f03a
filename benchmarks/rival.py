"""LitServe, serving the same `Predictor`: `python -m benchmarks.rival PORT WORKERS`."""

import sys
from typing import Any

import litserve

from benchmarks.calls import PATH
from relatum.predictor import Predictor


class Api(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.predictor = Predictor(only="spatial", device="cpu")

    def predict(self, request: dict[str, Any]) -> dict[str, Any]:
        return self.predictor.predict(request).model_dump()


if __name__ == "__main__":
    port, workers = map(int, sys.argv[1:])
    server = litserve.LitServer(Api(api_path=PATH), accelerator="cpu", workers_per_device=workers)
    server.run("127.0.0.1", port, log_level="warning", generate_client_file=False)
