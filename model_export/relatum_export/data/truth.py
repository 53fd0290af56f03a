"""What a scene says of each of its triplets."""

from collections.abc import Mapping

import numpy as np

from relatum.arrays import Array
from relatum_export.data.scenes import LabelledScene

UNKNOWN, FALSE, TRUE = -1, 0, 1


def truth_table(
    labelled: LabelledScene, columns: Mapping[str, int], complete: bool | list[bool]
) -> Array:
    """`[objects, objects, columns]`, where `columns` places each predicate as it is written.

    On a pair that has a relationship, the other predicates are false. So they are on every pair
    of a subject that is `complete`, which is one flag for all objects, or one for each.
    """
    count = len(labelled.objects)
    truth = np.full((count, count, max(columns.values()) + 1), UNKNOWN, np.int8)
    truth[np.full(count, complete, bool)[:, None] & ~np.eye(count, dtype=bool)] = FALSE
    for row in labelled.relationships:
        truth[row.subject, row.object] = FALSE
    for value, rows in ((FALSE, labelled.false_relationships), (TRUE, labelled.relationships)):
        for row in (row for row in rows if row.predicate in columns):
            truth[row.subject, row.object, columns[row.predicate]] = value
    return truth
