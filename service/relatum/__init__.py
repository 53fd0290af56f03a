"""Relatum: a photo and labelled boxes in, ranked triplets out."""

import os

__version__ = "0.2.0"

# Each library reads its switch as it is imported, so these come before anything else.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
