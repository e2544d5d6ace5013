import concurrent.futures
import hashlib
import http.server
import io
import threading
import zipfile

import pytest

from jslr.errors import UserError
from jslr.ingest.extractors import store

CONTENT = bytes(range(256)) * 400


@pytest.fixture
def server():
    """Serves a zip file, and counts its requests. It cuts off the first `cuts` of them."""
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as held:
        held.writestr("deep/end2end.onnx", CONTENT)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive.getvalue())))
            self.end_headers()
            self.wfile.write(archive.getvalue()[: 999 if server.requests <= server.cuts else None])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = server.cuts = 0
        server.download = store.from_address(f"http://127.0.0.1:{server.server_port}/a.zip")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("checksum", [hashlib.sha256(CONTENT).hexdigest(), None])
def test_one_good_copy_whatever_happens(server, tmp_path, checksum):
    def fetched(_=None):
        return store.stored(tmp_path, {"a.onnx": checksum}, server.download)["a.onnx"].read_bytes()

    server.cuts = 1
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetched, range(8))) == {CONTENT}
    assert server.requests == 2
    (tmp_path / "a.onnx").write_bytes(CONTENT[:-1] + b"!")
    assert fetched() == fetched() == CONTENT and server.requests == 3


def test_a_file_with_another_checksum_is_never_stored(server, tmp_path):
    with pytest.raises(UserError, match="checksum"):
        store.stored(tmp_path, {"a.onnx": "0" * 64}, server.download)
    assert not (tmp_path / "a.onnx").exists()


def test_pip_uses_only_the_users_index(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(UserError, match="--model-folder"):
        store.stored(tmp_path, {"a.tflite": "0"}, store.mediapipe_wheel(tmp_path))
