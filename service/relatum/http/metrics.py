"""Prometheus metrics."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from relatum.budget import Budget
from relatum.http.board import Board

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_CROPS = (1, 2, 4, 8, 16, 32, 64)


class _Gauges(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        board = self._board
        depth = GaugeMetricFamily(
            "relatum_queue_depth", "Requests running or waiting.", labels=["lane"]
        )
        depth.add_metric(["photos"], board.photos.total)
        depth.add_metric(["light"], board.light.total)
        yield depth
        about = "Of requests and unread replies in memory."
        yield GaugeMetricFamily("relatum_body_bytes", about, board.body_bytes.total)
        workers = [*filter(None, board.pid.each)]
        yield GaugeMetricFamily("relatum_workers", "Those taking calls.", len(workers) or 1)
        yield from (
            _of_each(workers) if board.is_shared else ProcessCollector(registry=None).collect()
        )


def _of_each(workers: list[int]) -> list[Metric]:
    """The usual `process_` metrics, by pid: a sum would fall whenever a worker is replaced."""
    families: dict[str, Metric] = {}
    for pid in workers:
        for own in ProcessCollector(pid=pid.__int__, registry=None).collect():
            family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
            family.samples += [one._replace(labels={"pid": str(pid)}) for one in own.samples]
    return [*families.values()]


class Metrics:
    def __init__(self, board: Board) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Gauges(board))
        # Workers count in files, which outlive them, and any of them can add the files up.
        registry = None if board.is_shared else self.registry
        if board.is_shared:
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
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
