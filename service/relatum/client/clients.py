"""The two clients."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack

import httpx
from tenacity import AsyncRetrying, Retrying

from relatum.client.calls import Options, batch_of, body_of
from relatum.client.replies import checked, retry_policy, unreachable
from relatum.contract import Response
from relatum.contract.problem import BatchResponse, Catalogue, Failure
from relatum.values import ImageLike, ObjectsLike

DEFAULT_URL = "http://127.0.0.1:8000"
PREDICT, MODELS = "/v1/relationships", "/v1/models"
BATCH, RENDER = f"{PREDICT}/batch", f"{PREDICT}/render"


class _Settings:
    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float = 130,
        retries: int = 6,
    ) -> None:
        """The key defaults to `RELATUM_API_KEY`. `retries` are for a busy or absent server."""
        key = api_key or os.environ.get("RELATUM_API_KEY")
        self._policy = retry_policy(retries)
        self._connect(
            base_url=url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
        )

    def _connect(self, **settings: Any) -> None:
        raise NotImplementedError


class Client(_Settings):
    """Threads may share one."""

    def _connect(self, **settings: Any) -> None:
        self._http = httpx.Client(**settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def predict(
        self,
        image: ImageLike | None,
        objects: ObjectsLike | None = None,
        **options: Unpack[Options],
    ) -> Response:
        return self.send({**options, "objects": objects}, image)

    def send(self, request: Mapping[str, Any], image: ImageLike | None = None) -> Response:
        """`predict`, for a request that is already a mapping."""
        return Response.model_validate_json(self._call("POST", PREDICT, body_of(request, image)))

    def render(
        self,
        image: ImageLike | None,
        objects: ObjectsLike | None = None,
        **options: Unpack[Options],
    ) -> bytes:
        """The answer, drawn over the photo, as a PNG."""
        return self._call("POST", RENDER, body_of({**options, "objects": objects}, image))

    def batch(self, items: Iterable[Mapping[str, Any]]) -> list[Response | Failure]:
        """Several requests in one call. An item's `image` is anything that `predict` takes."""
        return BatchResponse.model_validate_json(self._call("POST", BATCH, batch_of(items))).items

    def models(self) -> Catalogue:
        return Catalogue.model_validate_json(self._call("GET", MODELS, {}))

    def _call(self, method: str, path: str, body: dict[str, Any]) -> bytes:
        def attempt() -> bytes:
            try:
                return checked(self._http.request(method, path, **body))
            except httpx.TransportError as error:
                raise unreachable(self._http.base_url, error) from error

        return Retrying(**self._policy)(attempt)


class AsyncClient(_Settings):
    """`Client`, for asyncio."""

    def _connect(self, **settings: Any) -> None:
        self._http = httpx.AsyncClient(**settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def predict(
        self,
        image: ImageLike | None,
        objects: ObjectsLike | None = None,
        **options: Unpack[Options],
    ) -> Response:
        return await self.send({**options, "objects": objects}, image)

    async def send(self, request: Mapping[str, Any], image: ImageLike | None = None) -> Response:
        body = await asyncio.to_thread(body_of, request, image)
        return Response.model_validate_json(await self._call("POST", PREDICT, body))

    async def render(
        self,
        image: ImageLike | None,
        objects: ObjectsLike | None = None,
        **options: Unpack[Options],
    ) -> bytes:
        body = await asyncio.to_thread(body_of, {**options, "objects": objects}, image)
        return await self._call("POST", RENDER, body)

    async def batch(self, items: Iterable[Mapping[str, Any]]) -> list[Response | Failure]:
        body = await asyncio.to_thread(batch_of, items)
        return BatchResponse.model_validate_json(await self._call("POST", BATCH, body)).items

    async def models(self) -> Catalogue:
        return Catalogue.model_validate_json(await self._call("GET", MODELS, {}))

    async def _call(self, method: str, path: str, body: dict[str, Any]) -> bytes:
        async def attempt() -> bytes:
            try:
                return checked(await self._http.request(method, path, **body))
            except httpx.TransportError as error:
                raise unreachable(self._http.base_url, error) from error

        return await AsyncRetrying(**self._policy)(attempt)
