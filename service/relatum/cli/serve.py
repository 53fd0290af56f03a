"""`relatum serve` and `relatum fetch`."""

from relatum.cli.common import with_settings
from relatum.settings import Settings


@with_settings(*Settings.model_fields)
def serve(settings: Settings) -> None:
    """Serve the models over HTTP. Each option is also a variable, such as RELATUM_MAX_QUEUE."""
    from relatum.http.logs import log_as_json
    from relatum.http.sizing import worker_count

    log_as_json()
    settings.bearer_key()
    if (workers := worker_count(settings)) == 1:
        from relatum.http import server

        server.serve(settings)
    else:
        from relatum.http.supervisor import supervise

        supervise(settings, workers)


@with_settings("models", "only", "detector", "device", "precision", "cache", "weights")
def fetch(settings: Settings) -> None:
    """Fill the cache, so that later starts are quick and need no network."""
    from relatum.bundle.bundle import find_bundles
    from relatum.bundle.hub import Hub
    from relatum.detector.detr import WEIGHTS
    from relatum.predictor import Predictor

    hub = Hub(settings.cache, settings.weights)
    for bundle in find_bundles(settings.models, settings.only):
        for encoder in bundle.manifest.encoders.values():
            for file in filter(None, (encoder.weights, encoder.tokenizer)):
                hub.fetch(file)
    if settings.detector:
        hub.fetch(WEIGHTS)
    if settings.device != "cuda":  # Loading the CPU's graphs leaves them prepared in the cache.
        on_cpu = settings.model_copy(update={"device": "cpu", "memory": ":memory:"})
        with Predictor(on_cpu) as predictor:
            predictor.warm_up()
    print(settings.cache)
