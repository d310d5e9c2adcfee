"""The real Triton server of nvidia-pytriton, on loopback.

It has only the Python back end. So each exported model gets a model.py that runs its model.onnx in
ONNX Runtime, and the rest of its config.pbtxt stands as it was written.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
from contextlib import suppress

import pytest

from support.packages import side_installed

MODEL_PY = """
import os, time, onnxruntime, triton_python_backend_utils as triton

class TritonPythonModel:
    def initialize(self, arguments):
        self.folder = os.path.dirname(__file__)
        self.session = onnxruntime.InferenceSession(self.folder + "/model.onnx")

    def execute(self, requests):
        while os.path.exists(self.folder + "/../../stalled"):
            time.sleep(0.02)
        names, answers = [output.name for output in self.session.get_outputs()], []
        for request in requests:
            values = self.session.run(names, {t.name(): t.as_numpy() for t in request.inputs()})
            answers.append(triton.InferenceResponse(list(map(triton.Tensor, names, values))))
        return answers
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, repository):
        pytest.importorskip("tritonclient.grpc")
        self._package = side_installed("nvidia-pytriton==0.7.0")
        # The back end is built against numpy 1, and takes no PYTHONPATH.
        self._path = [str(side_installed("numpy==1.26.4")), sysconfig.get_path("purelib")]
        self.repository, self.process = repository, None
        self.ports = {"grpc": free_port(), "http": free_port()}

    def address(self, name, protocol="grpc"):
        return f"triton://127.0.0.1:{self.ports[protocol]}/{name}"

    def _use_the_python_back_end(self, home):
        """Gives the folder of back ends, which needs the stub for this Python."""
        folder = self.repository.with_name("backends") / "python"
        if not folder.exists():
            shutil.copytree(home / "backends/python", folder)
            stubs = home / "python_backend_stubs/{}.{}".format(*sys.version_info)
            os.chmod(shutil.copy(stubs / "triton_python_backend_stub", folder), 0o755)
        for config in self.repository.glob("*/config.pbtxt"):
            config.write_text(
                config.read_text().replace('backend: "onnxruntime"', 'backend: "python"')
            )
            (config.parent / "1/model.py").write_text(
                f"import sys; sys.path[:0] = {self._path!r}{MODEL_PY}"
            )
        return folder.parent

    def start(self):
        home = self._package / "pytriton/tritonserver"
        libraries = [self._package / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
        environment = {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "PYTHONHOME": sys.base_prefix,
        }
        options = {
            "model-repository": self.repository,
            "backend-directory": self._use_the_python_back_end(home),
            "allow-metrics": "false",
            "exit-timeout-secs": 1,
            **{f"{protocol}-address": "127.0.0.1" for protocol in self.ports},
            **{f"{protocol}-port": port for protocol, port in self.ports.items()},
        }
        command = [home / "bin/tritonserver", *(f"--{k}={v}" for k, v in options.items())]
        log = self.repository.with_suffix(".log")
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, env=environment, stdout=file, stderr=file, start_new_session=True
            )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(1200):
            assert self.process.poll() is None, log.read_text()[-3000:]
            with suppress(OSError):
                direct.open(f"http://127.0.0.1:{self.ports['http']}/v2/health/ready").close()
                return self
            time.sleep(0.1)
        pytest.fail("Triton did not get ready")

    def stop(self):
        (self.repository / "stalled").unlink(missing_ok=True)
        if self.process and self.process.poll() is None:
            self.process.terminate()  # so that it removes its shared memory
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
