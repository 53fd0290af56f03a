"""`relatum-export teach`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from zipfile import BadZipFile, ZipFile

from typer import Argument, BadParameter, Option

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.cli.common import with_settings
from relatum.errors import FileError
from relatum.runtime.onnx import open_runtime
from relatum.settings import Settings


@with_settings("device", "threads")
def teach(
    settings: Settings,
    scenes: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            help="Labelled scenes as JSON Lines, or the playground's ZIP.",
        ),
    ],
    name: Annotated[str, Option(help="The new model's name.")],
    out: Annotated[Path, Option(file_okay=False, help="For the bundle, figures and mistakes.")],
    complete: Annotated[
        bool, Option("--complete", help="Every pair that isn't listed has none of the predicates.")
    ] = False,
) -> None:
    """Adapt cat-open to your own relationships, and say whether it worked."""
    from relatum_export.data.features import caching_encoders
    from relatum_export.data.scenes import read_scenes
    from relatum_export.teaching import report, teach

    if not name.strip() or not all(letter.isalnum() or letter in "._+-" for letter in name):
        raise BadParameter("use letters, digits and . _ + -", param_hint="--name")
    if (SHIPPED / name).exists():
        raise BadParameter("a shipped model has that name", param_hint="--name")
    with _unpacked(scenes) as path:
        labelled, base = read_scenes(path), open_bundle(SHIPPED / "cat-open")
        encoders = caching_encoders(open_runtime(settings.device, settings.threads))
        report.print_verdicts(teach.teach(labelled, base, name, out, encoders, complete))
    print(f"The worst mistakes are in {out / 'mistakes.png'}.")
    print(f"To serve it: relatum serve --models {out / 'bundle'}")


@contextmanager
def _unpacked(scenes: Path) -> Iterator[Path]:
    """The scenes' file, which in a ZIP lies beside its photos."""
    if scenes.suffix.lower() != ".zip":
        yield scenes
        return
    with TemporaryDirectory() as folder:
        try:
            with ZipFile(scenes) as archive:
                archive.extractall(folder)
        except (BadZipFile, RuntimeError) as error:  # The second is for a password.
            raise FileError(f"{scenes} can't be unpacked: {error}.") from None
        found = [*Path(folder).rglob("[!.]*.jsonl")]
        if len(found) != 1:
            raise FileError(f"{scenes} must hold one .jsonl file of scenes, and has {len(found)}.")
        yield found[0]
