"""The `relatum` command. Each subcommand imports what it needs, so that all start quickly."""

from relatum.cli.batch import batch
from relatum.cli.common import new_app, run_app
from relatum.cli.predict import predict
from relatum.cli.serve import fetch, serve
from relatum.cli.video import video

app = new_app("A photo and labelled boxes in, ranked triplets out.")
for command in (serve, predict, batch, video, fetch):
    app.command()(command)


def main() -> None:
    run_app(app)
