"""Whether a label names a thing of some kind, for `find` and `detect`."""

from relatum.scene.labels import spellings


def is_a(label: str | None, kind: str) -> bool:
    """Whether `label` is `kind` itself, in any spelling."""
    return label is not None and not set(spellings(label)).isdisjoint(spellings(kind))
