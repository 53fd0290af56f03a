"""Drives a stock Firefox over WebDriver BiDi. Playwright needs a patched build of its own."""

import itertools
import json
import shutil
from contextlib import contextmanager

import psutil
from websockets.sync.client import connect

from tests.helpers import program, wait_for

# With no names to look up, none of Firefox's own services can be reached.
QUIET = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
ENTER, CONTROL = "\ue007", "\ue009"


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.faults = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        id_ = next(self._ids)
        self._socket.send(json.dumps({"id": id_, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=120))).get("id") != id_:
            if message["params"]["type"] == "javascript" and message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    @contextmanager
    def tab(self):
        """A tab with empty storage, which fails its test if the page throws."""
        user = self.send("browser.createUserContext")["userContext"]
        context = self.send("browsingContext.create", type="tab", userContext=user)["context"]
        self.faults.clear()
        yield Tab(self, context)
        self.send("browser.removeUserContext", userContext=user)
        assert self.faults == []


class Tab:
    def __init__(self, firefox, context):
        self._firefox, self._context = firefox, context
        self.send("browsingContext.setViewport", viewport={"width": 1280, "height": 900})

    def send(self, method, **params):
        return self._firefox.send(method, context=self._context, **params)

    def visit(self, url):
        self.send("browsingContext.navigate", url=url, wait="complete")

    def _evaluate(self, expression):
        target = {"context": self._context}
        outcome = self._firefox.send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert outcome["type"] == "success", outcome
        return outcome["result"]

    def read(self, selector, expression="one.textContent"):
        """The expression's value for each element, `one`, that the selector finds."""
        values = f"[...document.querySelectorAll({selector!r})].map((one) => {expression})"
        return json.loads(self._evaluate(f"JSON.stringify({values})")["value"])

    def wait_for(self, selector, text=""):
        wait_for(lambda: any(text in found for found in self.read(selector)))

    def point(self, selector, across=0.5, down=0.5):
        box = self.read(selector, "one.getBoundingClientRect()")[0]
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def drag(self, *paths, kind="mouse"):
        """Move a pointer along each `(start, end)`, all at once."""

        def pointer(number, path):
            start, end = ({"type": "pointerMove", "x": x, "y": y} for x, y in path)
            down, up = ({"type": type_, "button": 0} for type_ in ("pointerDown", "pointerUp"))
            source = {"type": "pointer", "id": f"{kind} {number}"}
            return source | {"parameters": {"pointerType": kind}, "actions": [start, down, end, up]}

        self.send("input.performActions", actions=[pointer(*one) for one in enumerate(paths)])

    def click(self, selector, kind="mouse"):
        self.drag([self.point(selector)] * 2, kind=kind)

    def type(self, text, holding=""):
        keys = [("keyDown", key) for key in holding]
        keys += [(type_, key) for key in text for type_ in ("keyDown", "keyUp")]
        keys += [("keyUp", key) for key in holding]
        actions = [{"type": type_, "value": key} for type_, key in keys]
        self.send("input.performActions", actions=[{"type": "key", "id": "k", "actions": actions}])

    def choose(self, file):
        field = self._evaluate("document.getElementById('file')")
        self.send("input.setFiles", element={"sharedId": field["sharedId"]}, files=[str(file)])


@contextmanager
def launched(profile, downloads):
    path = shutil.which("firefox") or program("firefox-esr")
    settings = QUIET | {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items()]
    (profile / "user.js").write_text("".join(lines))
    options = ["--headless", "--no-remote", "--remote-debugging-port", "0"]
    process = psutil.Popen([path, *options, "--profile", profile])
    try:
        address = profile / "WebDriverBiDiServer.json"
        wait_for(lambda: address.exists() and address.read_text().endswith("}"), 120)
        url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(address.read_text()))
        with connect(
            url, proxy=None, max_size=None, ping_interval=None, open_timeout=120
        ) as socket:
            yield Firefox(socket)
    finally:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for survivor in psutil.wait_procs(family, timeout=5)[1]:
            survivor.kill()
