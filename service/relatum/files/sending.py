"""Sends scenes to a server, no faster than it can answer them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from time import monotonic
from typing import Any

from relatum.client import ApiError, Client
from relatum.client.replies import is_passing
from relatum.contract import Response
from relatum.contract.problem import Failure, Problem, id_of
from relatum.errors import FileError
from relatum.files.results import Outcome
from relatum.files.scenes import SceneEntry

MOST_IN_A_CALL = 16
MOST_OBJECTS_IN_A_CALL = 2000
_LATE = (408, 429, 504)
"""The statuses of a call that might have been answered, had there been fewer beside it."""
Call = list[SceneEntry]


def calls_of(entries: Iterable[SceneEntry], max_items: int) -> Iterator[Call]:
    """A photo goes alone. Scenes without one are so quick that several share a call."""
    group: Call = []
    for entry in entries:
        objects = entry.fields.get("objects")
        is_small = (
            isinstance(objects, list) and len(objects) * MOST_IN_A_CALL <= MOST_OBJECTS_IN_A_CALL
        )
        if entry.photo or entry.fault or "image" in entry.fields or not is_small:
            yield [entry]
        else:
            group.append(entry)
        if len(group) == min(max_items, MOST_IN_A_CALL):
            yield group
            group = []
    if group:
        yield group


class Pace:
    """How many calls to keep in flight: half as many after a late one, and then more with care."""

    def __init__(self, most: int) -> None:
        self.most = self.calls = most
        self._deadline = math.inf

    def record(self, in_flight: int, seconds: float, is_late: bool) -> None:
        if is_late:
            self.calls = min(self.calls, max(1, in_flight // 2))
            self._deadline = min(self._deadline, seconds)
        elif seconds * (self.calls + 1) / in_flight < self._deadline / 2:
            self.calls = min(self.calls + 1, self.most)


class Sender:
    def __init__(
        self, client: Client, concurrency: int, prepare: Callable[[SceneEntry, bytes], SceneEntry]
    ) -> None:
        """`prepare` has the last word on a scene, once its photo has been read."""
        self._client, self._pace, self._prepare = client, Pace(concurrency), prepare

    def outcomes(self, calls: Iterator[Call]) -> Iterator[list[Outcome]]:
        """One for each scene, as they come. It raises only if the server is at fault."""
        threads = ThreadPoolExecutor(self._pace.most)
        pending: dict[Future[list[Outcome]], tuple[Call, int, float]] = {}
        late: deque[SceneEntry] = deque()
        try:
            while True:
                while late and not pending:
                    yield [self._send_alone(late.popleft())]
                while not late and len(pending) < self._pace.calls and (call := next(calls, None)):
                    pending[threads.submit(self._send, call)] = call, self._pace.calls, monotonic()
                if not pending:
                    return
                done, _ = wait(pending, return_when=FIRST_COMPLETED)
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    (call, in_flight, start), outcomes = pending.pop(future), future.result()
                    again = [e for e, o in zip(call, outcomes, strict=True) if _is_late(o)]
                    self._pace.record(in_flight, monotonic() - start, bool(again))
                    late.extend(again)
                    yield [outcome for outcome in outcomes if not _is_late(outcome)]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _send_alone(self, entry: SceneEntry) -> Outcome:
        """Twice, since the server may spend the first try on work that was given up."""
        if _is_late(outcome := self._send_one(entry)):
            outcome = self._send_one(entry)
        if isinstance(outcome, Failure) and is_passing(error := ApiError(outcome.error)):
            raise error
        return outcome

    def _send(self, call: Call) -> list[Outcome]:
        if len(call) == 1:
            return [self._send_one(call[0])]
        try:
            outcomes = self._client.batch(map(_request, call))
        except ApiError as error:
            if _problem_of(error).status in _LATE:
                return [_failure(entry, error.problem) for entry in call]
            return list(map(self._send_one, call))
        return [_outcome(*pair) for pair in zip(call, outcomes, strict=True)]

    def _send_one(self, entry: SceneEntry) -> Outcome:
        image = None
        if entry.photo and not entry.fault:
            try:
                image = entry.photo.read_bytes()
            except (OSError, ValueError) as error:
                reason = f"cannot read {entry.photo} ({getattr(error, 'strerror', error)})."
                problem = Problem.of_error(FileError(reason))
                return _failure(entry, problem.model_copy(update={"field": "image_path"}))
            entry = self._prepare(entry, image)
        if entry.fault:
            return _failure(entry, Problem.of_error(FileError(f"{entry.fault.rstrip('.')}.")))
        try:
            return _outcome(entry, self._client.send(_request(entry), image))
        except ApiError as error:
            return _failure(entry, _problem_of(error))


def _request(entry: SceneEntry) -> dict[str, Any]:
    return entry.fields | {"id": entry.id}


def _problem_of(error: ApiError) -> Problem:
    """Raises unless the fault may be the scene's, or that of the calls beside it."""
    status = error.problem.status
    if status not in _LATE and (is_passing(error) or status in (401, 403, 404)):
        raise error
    return error.problem


def _is_late(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and outcome.error.status in _LATE


def _outcome(entry: SceneEntry, reply: Outcome) -> Outcome:
    if not isinstance(reply, Response):
        return _failure(entry, reply.error)
    reply.warnings += entry.warnings
    return reply


def _failure(entry: SceneEntry, problem: Problem) -> Failure:
    detail = f"{entry.where}: {problem.detail}".encode(errors="replace").decode()
    return Failure(id=id_of({"id": entry.id}), error=problem.model_copy(update={"detail": detail}))
