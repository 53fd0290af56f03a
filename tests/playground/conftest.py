import pytest

from tests.playground.chromium import browser, page, phone  # noqa: F401
from tests.playground.proxy import proxying


@pytest.fixture
def proxy(server):
    with proxying(server.url) as proxy:
        yield proxy
