"""Sends scenes to the server, and turns each outcome into a line of results."""

from collections.abc import Iterable, Iterator
from typing import Any

from relatum.client import ApiError, Client
from relatum.client.replies import is_passing
from relatum.contract import Response
from relatum.contract.problem import Failure, Problem, id_of
from relatum.errors import FileError
from relatum.files.scenes import SceneEntry

Outcome = Response | Failure
MOST_IN_A_CALL = 16
MOST_OBJECTS_IN_A_CALL = 2000


def calls_of(entries: Iterable[SceneEntry], max_items: int) -> Iterator[list[SceneEntry]]:
    """A photo goes alone. Scenes without one are so quick that they go in batches."""
    group: list[SceneEntry] = []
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


def send(client: Client, entries: list[SceneEntry]) -> list[Outcome]:
    """Raises only if the server, and not the scene, is at fault."""
    if len(entries) > 1:
        try:
            outcomes = client.batch(map(_request, entries))
        except ApiError as error:
            _raise_unless_scene_fault(error)
        else:
            return [
                _failure(entry, outcome.error) if isinstance(outcome, Failure) else outcome
                for entry, outcome in zip(entries, outcomes, strict=True)
            ]
    return [_send_one(client, entry) for entry in entries]


def _send_one(client: Client, entry: SceneEntry) -> Outcome:
    if entry.fault:
        return _failure(entry, Problem.of_error(FileError(f"{entry.fault.rstrip('.')}.")))
    try:
        image = entry.photo.read_bytes() if entry.photo else None
    except (OSError, ValueError) as error:
        reason = f"cannot read {entry.photo} ({getattr(error, 'strerror', error)})."
        return _failure(
            entry, Problem.of_error(FileError(reason)).model_copy(update={"field": "image_path"})
        )
    try:
        return client.send(_request(entry), image)
    except ApiError as error:
        _raise_unless_scene_fault(error)
        return _failure(entry, error.problem)


def _request(entry: SceneEntry) -> dict[str, Any]:
    return entry.fields | {"id": entry.id}


def _raise_unless_scene_fault(error: ApiError) -> None:
    if is_passing(error) or error.problem.status in (401, 403, 404):
        raise error


def _failure(entry: SceneEntry, problem: Problem) -> Failure:
    detail = f"{entry.where}: {problem.detail}".encode(errors="replace").decode()
    return Failure(id=id_of({"id": entry.id}), error=problem.model_copy(update={"detail": detail}))
