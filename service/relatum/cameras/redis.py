"""Camera memory in Redis, which replicas share. A frame is one script, so it is atomic."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from relatum.arrays import Array
from relatum.cameras.entries import CAPACITY, ENTRY, horizon
from relatum.cameras.store import FORMAT_VERSION, too_many_cameras
from relatum.contract.camera import Term
from relatum.errors import SetupError, StoreError

try:
    import redis
except ImportError:
    raise SetupError("Memory in Redis needs Relatum's extra [redis].") from None

_PREFIX = f"relatum:v{FORMAT_VERSION}"
_CAMERAS = f"{_PREFIX}:cameras"
_WRITE = """
local camera, limit, frame, time, horizon = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
if redis.call('SISMEMBER', KEYS[1], camera) == 0 and redis.call('SCARD', KEYS[1]) >= limit then
    return 0
end
redis.call('SADD', KEYS[1], camera)
for bank = 0, (#KEYS - 1) / 3 - 1 do
    local frames, times, bytes = unpack(KEYS, 2 + 3 * bank)
    local entries, capacity = ARGV[6 + 2 * bank], tonumber(ARGV[7 + 2 * bank])
    local size = redis.call('INCRBY', bytes, #entries - redis.call('HSTRLEN', frames, frame))
    redis.call('HSET', frames, frame, entries)
    redis.call('ZADD', times, time, frame)
    while size > capacity do
        local dropped = redis.call('ZRANGEBYSCORE', times, '(' .. horizon, '+inf', 'LIMIT', 0, 1)[1]
            or redis.call('ZRANGE', times, 0, 0)[1]
        size = redis.call('DECRBY', bytes, redis.call('HSTRLEN', frames, dropped))
        redis.call('HDEL', frames, dropped)
        redis.call('ZREM', times, dropped)
    end
end
return 1
"""


def _keys(camera: str, term: Term) -> list[str]:
    """A bank's frames, their times and their total size. The id comes last, so none collide."""
    return [f"{_PREFIX}:{term}:{part}:{camera}" for part in ("frames", "times", "bytes")]


class RedisStore:
    def __init__(self, url: str, max_cameras: int) -> None:
        self._max_cameras = max_cameras
        self._redis: Any = redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5)
        self._write = self._redis.register_script(_WRITE)
        with _reaching():
            memory = self._redis.info("memory")
        # The `volatile-` policies touch only keys that expire, and none of these do.
        if memory.get("maxmemory") and memory["maxmemory_policy"].startswith("allkeys"):
            raise SetupError(
                f"Redis's maxmemory-policy is {memory['maxmemory_policy']}, so it would silently "
                "drop parts of camera memory. Set it to noeviction."
            )

    def read(self, camera: str, term: Term) -> Array:
        with _reaching():
            return np.frombuffer(b"".join(self._redis.hvals(_keys(camera, term)[0])), ENTRY)

    def write(self, camera: str, frame: Mapping[Term, Array]) -> None:
        first = next(iter(frame.values()))[0]
        keys = [_CAMERAS]
        values: list[Any] = [
            camera,
            self._max_cameras,
            f"{int(first['frame']):014x}",
            float(first["time"]),
            horizon(float(first["time"])),
        ]
        for term, entries in frame.items():
            keys += _keys(camera, term)
            values += [entries.tobytes(), CAPACITY[term] * ENTRY.itemsize]
        with _reaching():
            if not self._write(keys, values):
                raise too_many_cameras(self._max_cameras)

    def delete(self, camera: str) -> bool:
        keys = [key for term in CAPACITY for key in _keys(camera, term)]
        with _reaching():
            return bool(self._redis.pipeline().srem(_CAMERAS, camera).delete(*keys).execute()[0])

    def close(self) -> None:
        self._redis.close()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(
            f"Camera memory in Redis is unavailable ({type(error).__name__})."
        ) from error
