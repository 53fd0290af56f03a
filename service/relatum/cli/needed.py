"""What a command that scores in its own process has to load."""

from relatum.settings import Settings


def only_needed(settings: Settings, model: str | None, detector: bool) -> Settings:
    """Settings for that one model, or else the default. An unknown name is left for its error."""
    from relatum.bundle.bundle import list_bundles
    from relatum.predictor import default_model

    served = [*list_bundles(settings.models, settings.only)]
    wanted = model or default_model(served, settings.default_model)
    only = [wanted] if wanted in served else served
    return settings.model_copy(update={"only": only, "default_model": None, "detector": detector})
