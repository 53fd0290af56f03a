"""Prometheus metrics."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from relatum.budget import Budget

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_CROPS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.queue_depth = Gauge(
            "relatum_queue_depth", "Requests running or waiting.", ["lane"], registry=registry
        )
        self.body_bytes = Gauge(
            "relatum_body_bytes", "Of requests and unread replies in memory.", registry=registry
        )
        self.batch_size = Histogram(
            "relatum_batch_size", "Crops in a backbone batch.", buckets=_CROPS, registry=registry
        )
        self._computed = Counter("relatum_crops_computed", "Backbone passes.", registry=registry)
        self._pruned = Counter(
            "relatum_crops_pruned", "Pairs that needed no pass of their own.", registry=registry
        )
        requests = Counter("relatum_requests", "Replies.", ["route", "status"], registry=registry)
        latency = Histogram(
            "relatum_request_seconds",
            "Time to reply.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        stages = Histogram(
            "relatum_stage_seconds",
            "Time in a stage.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._requests = cache(requests.labels)
        self._latency = cache(latency.labels)
        self._stages = cache(stages.labels)

    def record(self, route: str, status: int, budget: Budget, seconds: float) -> None:
        self._requests(route, status).inc()
        self._latency(route).observe(seconds)
        for stage, spent in list(budget.seconds.items()):
            self._stages(stage).observe(spent)
        if budget.crops_computed:
            self._computed.inc(budget.crops_computed)
            self._pruned.inc(budget.crops_pruned)
