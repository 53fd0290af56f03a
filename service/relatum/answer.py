"""Puts what scoring found back into the caller's terms."""

from functools import cache

from relatum.bundle.manifest import Manifest
from relatum.contract import Attention, Attribute, Entity, Request, Response, ScoredEntity, Triplet
from relatum.scene.boxes import union
from relatum.scene.scene import Scene
from relatum.scoring.attributes import Described
from relatum.scoring.ranking import Ranked


def build_response(
    request: Request,
    manifest: Manifest,
    scene: Scene,
    ranked: list[Ranked],
    described: list[Described] | None,
) -> Response:
    objects, indices = request.objects or [], scene.indices.tolist()

    @cache
    def entity(position: int) -> Entity:
        item = objects[indices[position]]
        return Entity(index=indices[position], label=item.label, box=item.box, id=item.id)

    response = Response(
        id=request.id,
        model=manifest.name,
        image_size=list(scene.size),
        warnings=scene.warnings,
        labels=scene.read_as,
        triplets=[
            Triplet(
                subject=entity(item.subject),
                predicate=manifest.predicates[item.predicate],
                object=entity(item.object),
                score=item.score,
                attention=_attention(item, scene),
            )
            for item in ranked
        ],
    )
    if described is not None:
        names = manifest.attributes
        response.attributes = [
            Attribute(
                subject=entity(item.subject), attribute=names[item.attribute], score=item.score
            )
            for item in described
        ]
    return response


def listed_objects(request: Request) -> list[ScoredEntity]:
    return [
        ScoredEntity(index=index, label=item.label, box=item.box, id=item.id, score=item.score)
        for index, item in enumerate(request.objects or [])
    ]


def _attention(item: Ranked, scene: Scene) -> Attention | None:
    if item.attention is None:
        return None
    box = union(scene.xyxy[item.subject], scene.xyxy[item.object]) * (*scene.size, *scene.size)
    return Attention(
        box=box.round(2).tolist(), weights=item.attention.astype(float).round(5).tolist()
    )
