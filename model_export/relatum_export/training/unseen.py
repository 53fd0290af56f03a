"""Fits what a model of any words does with phrases and photos unlike those it was trained on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from relatum_export.metrics.measures import LEAST_THRESHOLD, best_threshold
from relatum_export.networks.open_head import AnyPhrase, ZeroShot
from relatum_export.training.members import Lessons

RIVALS = 30
"""For each phrase that is written of a pair, this many others are taken as false."""
SYNONYM = 0.55
"""A phrase this close to one that is written is never taken as false."""
LEAST_EXAMPLES = 5
"""For a predicate to get a threshold of its own."""
LEAST_TRUST = 0.3


@dataclass(frozen=True)
class HeldOut:
    """Pairs with a photo, each scored by a member that never saw it."""

    rows: Tensor
    logits: Tensor
    related: Tensor
    """P(related), times presence."""
    gist: Tensor


def fit_any_phrase(
    net: AnyPhrase, lessons: Lessons, held: HeldOut, vectors: Tensor, verbs: Tensor
) -> float:
    """Each written phrase is scored as if unseen, against others that were written elsewhere.

    Every phrase is as often a rival as it is true, so nothing is learnt from how common one is.
    `vectors` and `verbs` are by row of the word table. It returns the threshold for unseen verbs.
    """
    place = torch.full_like(lessons.pixel_rows, -1)
    place[held.rows] = torch.arange(len(held.rows))
    statements = lessons.pairs.statements
    rows, words = statements[(place[statements[:, 0]] >= 0) & (statements[:, 3] > 0), :2].T
    rows, weights = place[rows], words.bincount()[words].float() ** -0.75
    asked = words[:, None].repeat(1, 1 + RIVALS)
    for kind in verbs[words].unique():
        own = (verbs[words] == kind).nonzero()[:, 0]
        drawn = torch.multinomial(weights[own], len(own) * RIVALS, replacement=True)
        asked[own, 1:] = words[own[drawn]].reshape(-1, RIVALS)
    centred, similarities = net.centred(vectors, verbs), net.similarities(vectors, verbs)
    counts = (centred @ centred.T)[words[:, None], asked] < SYNONYM
    counts[:, 0] = True
    terms = torch.cat(
        [
            net.terms(
                ZeroShot.match(held.gist[[row]], vectors[own]),
                held.logits[[row]],
                similarities[own],
            )
            for row, own in zip(rows.tolist(), asked, strict=True)
        ]
    )
    true = (torch.arange(1 + RIVALS) == 0).float().expand_as(asked)
    optimiser = torch.optim.LBFGS(net.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def closure() -> float:
        optimiser.zero_grad()
        losses = cross_entropy(
            net(terms, verbs[asked]), true, counts * weights[:, None], reduction="sum"
        )
        loss = (losses + net.weights[:, :-1].square().sum()) / len(rows)
        loss.backward()
        return float(loss.item())

    optimiser.step(closure)
    scores = held.related[rows, None] * net(terms, verbs[asked]).detach().sigmoid()
    used = counts & (verbs[asked] == verbs[words].max())
    return best_threshold(*(part[used].numpy() for part in (scores, true, weights[:, None] * used)))


def choose_thresholds(lessons: Lessons, held: HeldOut, predicates: list[str]) -> dict[str, float]:
    """On the complete sources where they have the predicate, and else on the first source."""
    source, true = lessons.pairs.source[held.rows], lessons.true[held.rows]
    is_complete = torch.tensor([item.complete for item in lessons.sources])[source]
    scores, weights, found = (
        held.related[:, None] * held.logits.sigmoid(),
        lessons.pairs.weight[held.rows],
        {},
    )
    for column, name in enumerate(predicates):
        used = is_complete if true[is_complete, column].any() else source == 0
        if true[used, column].sum() >= LEAST_EXAMPLES:
            parts = scores[used, column], true[used, column], weights[used]
            found[name] = max(LEAST_THRESHOLD, best_threshold(*(part.numpy() for part in parts)))
    return found


def trust_table(lessons: Lessons, is_verb: Tensor, labels: int) -> Tensor:
    """`[labels, predicates]`: how much of a verb's logit the members give, by the object's label.

    It grows with what they were taught of that label and that verb. The trunk gives the rest.
    """
    is_complete = torch.tensor([source.complete for source in lessons.sources])
    worth = torch.where(is_complete, 1.0, 0.05)[lessons.pairs.source, None]
    taught = (lessons.known == 1) * worth + 3 * lessons.true
    evidence = torch.zeros(labels, len(is_verb)).index_add(0, lessons.pairs.labels[:, 1], taught)
    evidence += 0.02 * lessons.true.sum(0)
    return 1 - is_verb * (1 - LEAST_TRUST) * 15 / (evidence + 15)
