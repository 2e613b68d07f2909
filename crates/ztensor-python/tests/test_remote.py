"""Models at URLs, from a server within the test."""

import http.server
import os
import pathlib
import threading
import urllib.parse
import zlib

from support import MIB, Case, needs_linux, needs_torch, noise

import ztensor
from ztensor.numpy import load_file, save_file


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.server.folder / urllib.parse.urlsplit(self.path).path.lstrip("/")
        if not path.is_file():
            return self.send_error(self.server.absent_status)
        content = path.read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= self.server.silent_from:
            return self.rfile.read()
        part = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", f'"{zlib.crc32(content)}"')
        self.end_headers()
        return self.wfile.write(part)

    def log_message(self, *_):
        pass


def serve(case):
    """The URL of a test's folder."""
    case.server = case.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    case.server.folder, case.server.silent_from = case.folder, float("inf")
    case.server.absent_status = 404
    threading.Thread(target=case.server.serve_forever, args=[0.01], daemon=True).start()
    case.addCleanup(case.server.shutdown)
    return f"http://127.0.0.1:{case.server.server_port}"


class Remote(Case):
    def setUp(self):
        super().setUp()
        self.root = serve(self)
        self.url = f"{self.root}/model.safetensors"
        self.tensors = {name: noise((256, 1024), seed=seed) for seed, name in enumerate("abc")}
        save_file(self.tensors, self.folder / "model.safetensors")

    def test_every_call_loads_where_a_local_file_would_be_viewed(self):
        loaded = load_file(self.url)
        self.assert_same(loaded, self.tensors)
        loaded["a"][:] = 0
        with ztensor.safe_open(self.url, "numpy") as file:
            self.assert_same(file.get_tensor("a"), self.tensors["a"])
            self.assert_same(file.get_slice("b")[3:9, ::2], self.tensors["b"][3:9, ::2])
        self.assert_same(ztensor.open(self.url).read_numpy(["c"]), {"c": self.tensors["c"]})

    def test_a_slice_fetches_only_itself(self):
        file, before = ztensor.safe_open(self.url, "numpy"), ztensor.traffic()
        file.get_slice("b")[10:12]
        self.assertEqual(ztensor.traffic(), (before.requests + 1, before.bytes + 2 * 4096))

    def test_the_environment_of_the_moment_names_the_store(self):
        (self.folder / "bucket").mkdir()
        save_file(self.tensors, self.folder / "bucket/model.zt")
        program = """
            import os, sys, ztensor.numpy
            os.environ.update(AWS_ENDPOINT_URL_S3=sys.argv[1])
            print(sorted(ztensor.numpy.load_file("s3://bucket/model.zt")))
        """
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        env |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
        env |= {"AWS_ENDPOINT_URL_S3": f"{self.root}/none", "ZTENSOR_INSTANCE_CREDENTIALS": "0"}
        self.assertEqual(self.run_python(program, self.root, env=env), "['a', 'b', 'c']\n")

    def test_errors_are_the_usual_ones_and_hold_no_signature(self):
        with self.assertRaisesRegex(FileNotFoundError, f"{self.root}/none: .* 404 .*check the URL"):
            load_file(f"{self.root}/none?signature=secret")
        file = ztensor.safe_open(f"{self.url}?signature=secret", "numpy")
        with self.assertRaisesRegex(KeyError, f"{self.url}: no tensor"):
            file.get_tensor("none")
        save_file({"a": noise((MIB,))}, self.folder / "model.safetensors")
        with self.assertRaisesRegex(ztensor.ZTensorError, f"{self.url}: the file has changed"):
            file.get_tensor("c")
        with self.assertRaisesRegex(OSError, "this is a URL"):
            save_file(self.tensors, "s3://bucket/model.zt")

    def test_a_misused_url_is_named_without_its_secrets(self):
        url = self.url.replace("//", "//me:secret@") + "?signature=secret"
        for call in (
            lambda: load_file(pathlib.Path(url)),
            lambda: load_file(os.path.abspath(url)),
            lambda: save_file(self.tensors, pathlib.Path(url)),
            lambda: save_file({"a": 1}, url),
            lambda: save_file({1: 1}, url),
            lambda: ztensor.Writer(url),
            lambda: ztensor.replace_tensor(url, "a", "text"),
        ):
            with self.assertRaisesRegex(Exception, "model.safetensors") as raised:
                call()
            self.assertNotIn("secret", str(raised.exception))

    @needs_torch
    def test_a_model_that_does_not_fit_is_named_without_its_signature(self):
        import torch

        with self.assertRaisesRegex(ztensor.ZTensorError, f"{self.url} does not fit"):
            ztensor.torch.load_model(torch.nn.Linear(1, 1), f"{self.url}?signature=secret")

    @needs_linux
    def test_forked_processes_use_old_and_new_readers_and_leave_the_parent_working(self):
        program = """
            import os, signal, sys, ztensor
            old = ztensor.safe_open(sys.argv[1], "numpy")
            expected = old.get_tensor("c").tobytes()
            for generation in range(2):
                if child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                    break
                signal.alarm(60)
                assert old.get_tensor("c").tobytes() == expected
            for file in (old, ztensor.safe_open(sys.argv[1], "numpy")):
                print(file.get_tensor("c").tobytes() == expected, flush=True)
        """
        self.assertEqual(self.run_python(program, self.url).split(), ["True"] * 6)

    @needs_linux
    def test_ctrl_c_stops_the_wait_for_a_silent_server(self):
        program = """
            import os, signal, sys, ztensor.numpy
            os.environ["ZTENSOR_TIMEOUT"] = "3600"
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                ztensor.numpy.load_file(sys.argv[1])
            except KeyboardInterrupt:
                print("stopped")
        """
        for self.server.silent_from in (0, MIB):
            self.assertEqual(self.run_python(program, self.url), "stopped\n")
