"""LitServe, serving the same `Predictor`. `python -m benchmarks.rival --help` lists its options."""

from typing import Any

import litserve
import typer
from starlette.responses import Response

from benchmarks.calls import PATH
from relatum.contract import parse_request
from relatum.predictor import Predictor


class Api(litserve.LitAPI):  # type: ignore[misc]
    """As LitServe's guide has it: a dictionary in, and a dictionary out."""

    def setup(self, device: str) -> None:
        self.predictor = Predictor(only="spatial", device="cpu")

    def predict(self, sent: Any) -> Any:
        if self.max_batch_size > 1:
            return [self.predictor.predict(parse_request(request)) for request in sent]
        return self.predictor.predict(parse_request(sent))

    def encode_response(self, answer: Any) -> Any:
        return answer.model_dump()


class EncodingApi(Api):
    """It writes the JSON itself, which spares LitServe its slowest step."""

    def encode_response(self, answer: Any) -> Any:
        return Response(answer.model_dump_json(), media_type="application/json")


def main(
    port: int,
    workers: int = 1,
    api_servers: int = 1,
    batch: int = 1,
    batch_timeout: float = 0,
    fast_queue: bool = False,
    encoded: bool = False,
) -> None:
    api = (EncodingApi if encoded else Api)(
        api_path=PATH, max_batch_size=batch, batch_timeout=batch_timeout
    )
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=workers, fast_queue=fast_queue
    )
    server.run("127.0.0.1", port, api_servers, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    typer.run(main)
