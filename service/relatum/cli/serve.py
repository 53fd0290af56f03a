"""`relatum serve` and `relatum fetch`."""

from relatum.cli.common import with_settings
from relatum.settings import Settings


@with_settings(*Settings.model_fields)
def serve(settings: Settings) -> None:
    """Serve the models over HTTP. Each option is also a variable, such as RELATUM_MAX_QUEUE."""
    from relatum.http import server
    from relatum.http.heap import share_one_heap
    from relatum.http.logs import log_as_json
    from relatum.predictor import Predictor

    log_as_json()
    share_one_heap()
    settings.bearer_key()
    server.serve(Predictor(settings))


@with_settings("models", "only", "detector", "cache", "weights")
def fetch(settings: Settings) -> None:
    """Fill the cache, so that later starts need no network."""
    from relatum.bundle.bundle import find_bundles
    from relatum.bundle.hub import Hub
    from relatum.detector.detr import WEIGHTS

    hub = Hub(settings.cache, settings.weights)
    for bundle in find_bundles(settings.models, settings.only):
        for encoder in bundle.manifest.encoders.values():
            for file in filter(None, (encoder.weights, encoder.tokenizer)):
                hub.fetch(file)
    if settings.detector:
        hub.fetch(WEIGHTS)
    print(settings.cache)
