"""The clip and tracks that docs/video.md speaks of, and a camera that shows the same."""

from tests.video.clips import write_example


def prepare(folder):
    write_example(folder)
