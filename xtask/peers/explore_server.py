"""Request latency of the `ceilnet explore` server, on the bundled data."""

import base64
import json
import os
import subprocess
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import Request, urlopen

from harness import format_duration


def measure_latencies() -> Iterator[tuple[str, str]]:
    """Time each request once, uncached and on all cores, as the page sends it."""
    command = [os.environ["CEILNET"], "explore", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        try:
            yield from _time_requests(*server.stdout.readline().decode().strip().split("?key="))
        finally:
            server.kill()


def _time_requests(url: str, key: str) -> Iterator[tuple[str, str]]:
    def post_request(name: str, body: Any) -> tuple[Any, float]:
        start = time.perf_counter()
        request = Request(f"{url}api/{name}", json.dumps(body).encode(), {"x-key": key})
        return json.load(urlopen(request)), time.perf_counter() - start

    for patterns in ("letters", "photos"):
        for rule in post_request("start", {})[0]["rules"]:
            memory_request = {"set": patterns, "removed": [], "added": [], "rule": rule["name"]}
            _, store_seconds = post_request("memory", memory_request)
            page, _ = post_request("thumbnails", {"recipe": memory_request, "page_index": 0})
            cue = {"recipe": memory_request, "picture": page["patterns"][0]["picture"], "seed": 0}
            cue |= {"damage": "random:0.4", "temperature": 0, "by_neuron": True}
            _, recall_seconds = post_request("recall", cue)
            times = f"{format_duration(store_seconds)}; {format_duration(recall_seconds)}"
            yield f"store and recall {patterns}, {rule['name']}", times
    network_request = post_request("experiments", {})[0][0] | {"schedule": "async"}
    yield "Experiment 1", format_duration(post_request("network", network_request)[1])
    photo = "data:;base64," + base64.b64encode(urlopen(f"{url}coffee.jpg").read()).decode()
    upload, _ = post_request("upload", {"file": photo})
    operations = [{"action": "add_noise"}, {"action": "denoise"}]
    post_request("photo", {"photo": upload | {"operations": operations[:1]}})
    _, seconds = post_request("photo", {"photo": upload | {"operations": operations}})
    yield "denoise", format_duration(seconds)
