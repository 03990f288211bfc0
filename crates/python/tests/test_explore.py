"""The server that `ceilnet explore` starts. The tests of its page are in crates/cli/tests/page."""

import base64
import http.client
import io
import json
import os
import re
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="module")
def server_url():
    command = [os.environ["CEILNET"], "explore", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def send_request(server_url, path, body=None, **headers):
    parts = urlsplit(server_url)
    headers = {"x-key": parts.query.removeprefix("key=")} | headers
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def call_api(server_url, endpoint, body, expected_status=200):
    status, content = send_request(server_url, f"/api/{endpoint}", json.dumps(body))
    assert status == expected_status, content
    return Image.open(io.BytesIO(content)) if endpoint == "export" else json.loads(content)


def encode_url(values, file_format="PNG", **metadata):
    file = io.BytesIO()
    Image.fromarray(values).save(file, file_format, **metadata)
    return "data:;base64," + base64.b64encode(file.getvalue()).decode()


def upload_photo(server_url, values, *operations, **file_options):
    """Return the key by which requests name `values` after `operations`."""
    upload = call_api(server_url, "upload", {"file": encode_url(values, **file_options)})
    return upload | {"operations": operations}


def decode_url(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


def make_stroke(points, diameter=3, color=(255, 0, 0)):
    return {"color": color, "diameter": diameter, "points": points}


def test_server_url_has_loopback_host_and_key(server_url):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?key=[0-9a-f]{32}", server_url)


def test_api_accepts_correct_key(server_url):
    assert send_request(server_url, "/api/start", "{}")[0] == 200


@pytest.mark.parametrize(("dtype", "file_format"), [("u1", "PNG"), ("f4", "TIFF")])
def test_photo_download_keeps_dtype_and_profile(server_url, dtype, file_format):
    values = np.random.default_rng(0).normal(128, 9, (48, 48)).astype(dtype)
    profile = bytes(16) + b"GRAY" + bytes(200)
    photo = upload_photo(
        server_url, values, {"action": "denoise"}, file_format=file_format, icc_profile=profile
    )
    result = call_api(server_url, "export", {"photo": photo})
    assert (result.format, np.asarray(result).dtype) == (file_format, dtype)
    assert result.info["icc_profile"] == profile
    assert np.asarray(result).mean() == pytest.approx(values.mean(), abs=1)


@pytest.mark.parametrize("kind", ["cutout", "overlay"])
def test_segment_download_keeps_profile(server_url, kind):
    values = np.full((40, 60, 3), (200, 30, 30), np.uint8)
    values[:, 30:] = (20, 90, 220)
    profile = bytes(16) + b"RGB " + bytes(200)
    strokes = [make_stroke([[5, 20]]), make_stroke([[55, 20]], color=(254, 0, 0))]
    operation = {"action": "segment", "strokes": strokes}
    photo = upload_photo(server_url, values, operation, icc_profile=profile)
    output = {"kind": kind, "color": (254, 0, 0)}
    result = call_api(server_url, "export", {"photo": photo, "output": output})
    assert result.info["icc_profile"] == profile
    if kind == "cutout":
        assert (np.asarray(result) == np.dstack([values, 255 * (values[..., 0] == 20)])).all()


def test_inpainting_fills_transparent_hole(server_url):
    values = np.full((40, 40, 4), (90, 120, 150, 255), np.uint8)
    values[18:23, 18:23] = values[:3, :3] = 0
    operation = {"action": "inpaint", "strokes": [make_stroke([[20, 20]], diameter=9)]}
    result = call_api(server_url, "export", {"photo": upload_photo(server_url, values, operation)})
    values[18:23, 18:23] = values[-1, -1]
    assert (np.asarray(result) == values).all()


def test_previews_of_16_bit_photo_share_one_scale(server_url):
    values = np.full((40, 40), 500, np.uint16)
    values[20, 20] = 3000
    operation = {"action": "inpaint", "strokes": [make_stroke([[20, 20]])]}
    before, after = (
        decode_url(call_api(server_url, "photo", {"photo": photo})["shown"])
        for photo in (upload_photo(server_url, values), upload_photo(server_url, values, operation))
    )
    assert before[20, 20, 0] == 255 and (after == before[0, 0]).all()


def test_unknown_upload_asks_for_the_file(server_url):
    body = {"photo": {"upload_id": "0", "operations": [{"action": "denoise"}]}}
    assert call_api(server_url, "photo", body, 400)["details"] == {"needs_upload": True}


@pytest.mark.parametrize("crop", [[0, 0, 9, 8], [4, 0, 4, 8], [0, 5, 8, 2]])
def test_invalid_crop_is_rejected(server_url, crop):
    body = {"photo": upload_photo(server_url, np.eye(8, dtype=np.uint8)), "crop": crop}
    assert "`crop` must be" in call_api(server_url, "photo", body, 400)["error"]


def test_energy_whose_terms_cancel_is_zero(server_url):
    network = {"weights": [["0", "0.3"], ["0.3", "0"]], "thresholds": [["0.1", "0.2"]]}
    run = call_api(server_url, "network", network | {"start": [["1", "1"]], "schedule": "async"})
    assert run["steps"][0]["energy"] == 0


def test_recall_reports_neuron_at_a_tie(server_url):
    # Under the Hebbian rule, the only neuron at which two patterns differ has weights of 0.
    images = np.zeros((2, 10, 10), np.uint8)
    images[1, 4, 4] = 255
    added = [{"name": f"p{i}", "picture": encode_url(image)} for i, image in enumerate(images)]
    placeholders = call_api(server_url, "start", {})["datasets"]["empty"]["names"]
    recipe = {"set": "empty", "removed": placeholders, "added": added, "rule": "hebb"}
    cue = {"recipe": recipe, "picture": added[1]["picture"], "damage": "random:0"}
    recall = call_api(server_url, "recall", cue | {"temperature": 0, "seed": 0, "by_neuron": False})
    assert recall["finding"] == "Recalled p1" and "at a tie: 1." in recall["explanation"]


def test_page_does_not_contain_key(server_url):
    status, page = send_request(server_url, "/", **{"x-key": ""})
    assert status == 200 and server_url[-32:].encode() not in page


def test_wrong_key_origin_or_host_is_forbidden(server_url):
    assert send_request(server_url, "/api/start", "{}", **{"x-key": "0" * 32})[0] == 403
    assert send_request(server_url, "/api/start", "{}", Origin="http://elsewhere.invalid")[0] == 403
    assert send_request(server_url, "/", Host="elsewhere.invalid")[0] == 403
    assert send_request(server_url, "/launch/" + "0" * 32)[0] == 403


def test_path_traversal_is_not_found(server_url):
    assert send_request(server_url, "/..%2FCargo.toml")[0] == 404


def test_oversized_body_is_rejected(server_url):
    assert send_request(server_url, "/api/photo", b" " * ((65 << 20) + 1))[0] == 413


def test_every_rule_recalls_on_every_dataset(server_url):
    rules = json.loads(send_request(server_url, "/api/start", "{}")[1])["rules"]
    for rule, patterns in [(rule["name"], s) for rule in rules for s in ("letters", "photos")]:
        memory_request = {"set": patterns, "removed": [], "added": [], "rule": rule, "k": None}
        assert call_api(server_url, "memory", memory_request)["count"] in (8, 26), rule
        page = call_api(server_url, "thumbnails", {"recipe": memory_request, "page_index": 0})
        cue = {"recipe": memory_request, "picture": page["patterns"][0]["picture"]}
        cue |= {"damage": "random:0.1", "temperature": 0, "seed": 0, "by_neuron": True}
        assert call_api(server_url, "recall", cue)["frames"], rule
