"""Puts what was found back into the caller's terms."""

from functools import cache

from relatum.attributes import Described
from relatum.cameras.refiner import Refined
from relatum.contract import (
    Attention,
    Attribute,
    Entity,
    Found,
    Request,
    Response,
    ScoredEntity,
    Triplet,
)
from relatum.contract.camera import CameraReport
from relatum.question import Question
from relatum.ranking import Ranked
from relatum.scene.boxes import union
from relatum.scene.scene import Scene


def build_response(
    request: Request,
    model: str,
    scene: Scene,
    question: Question,
    ranked: list[Ranked],
    found: list[Found] | None,
    described: list[Described] | None,
    refined: Refined | None,
    listed: bool,
) -> Response:
    """The objects are `listed` if they are not as the caller sent them."""
    objects, indices = request.objects or [], scene.indices.tolist()

    @cache
    def entity(position: int) -> Entity:
        item = objects[indices[position]]
        return Entity(
            index=indices[position], label=item.label, box=item.box, id=scene.ids[position]
        )

    response = Response(
        id=request.id,
        model=model,
        image_size=list(scene.size),
        warnings=scene.warnings,
        labels=scene.read_as,
        predicates=question.read_as,
        found=found,
        triplets=[
            Triplet(
                subject=entity(item.subject),
                predicate=question.predicates[item.predicate],
                object=entity(item.object),
                score=item.score,
                attention=_attention(item, scene),
            )
            for item in ranked
        ],
    )
    if described is not None:
        response.attributes = [
            Attribute(subject=entity(subject), attribute=name, score=score)
            for subject, name, score in described
        ]
    if listed:
        response.objects = [
            ScoredEntity(index=index, label=item.label, box=item.box, id=item.id, score=item.score)
            for index, item in enumerate(objects)
        ]
    if refined:
        response.camera = CameraReport(id=refined.camera, attended=refined.attended)
    return response


def _attention(item: Ranked, scene: Scene) -> Attention | None:
    if item.attention is None:
        return None
    box = union(scene.xyxy[item.subject], scene.xyxy[item.object]) * (*scene.size, *scene.size)
    return Attention(
        box=box.round(2).tolist(), weights=item.attention.astype(float).round(5).tolist()
    )
