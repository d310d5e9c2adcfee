"""The system's GStreamer, and its RTSP server on loopback."""

import importlib.util
import os
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

SYSTEM = Path("/usr/lib/python3/dist-packages/gi")
SERVER = """
import sys, gi
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer as Rtsp
port, password, pipeline = sys.argv[1:]
Gst.init(None)
server, factory, auth = Rtsp.RTSPServer(address="127.0.0.1", service=port), Rtsp.RTSPMediaFactory(), Rtsp.RTSPAuth()
factory.set_launch(f"( {pipeline} ! openh264enc gop-size=5 ! rtph264pay name=pay0 config-interval=-1 )")
factory.add_role_from_structure(
    Gst.Structure.new_from_string("user, media.factory.access=true, media.factory.construct=true")
)
token = Rtsp.RTSPToken()
token.set_string("media.factory.role", "user")
auth.add_basic(Rtsp.RTSPAuth.make_basic("admin", password), token)
server.set_auth(auth)
server.get_mount_points().add_factory("/live", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
"""


def with_bindings(folder, monkeypatch):
    """A virtual environment lacks them, unless it sees the system's packages as a robot's does."""
    if importlib.util.find_spec("gi"):
        return
    if not (SYSTEM / f"_gi{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        pytest.skip("python3-gst-1.0 is not installed for this Python")
    (folder / "system").mkdir()
    (folder / "system/gi").symlink_to(SYSTEM)
    monkeypatch.setenv("PYTHONPATH", str(folder / "system"), prepend=os.pathsep)


def showing(picture_file, caps="I420,colorimetry=bt601"):
    """A live camera at 10 Hz."""
    return (
        f"filesrc location={picture_file} ! pngdec ! imagefreeze is-live=true ! videoconvert ! "
        f"video/x-raw,framerate=10/1,format={caps}"
    )


@contextmanager
def rtsp_server(pipeline, password, port=0):
    """Gives its port."""
    if not list(Path("/usr/lib").glob("*/girepository-1.0/GstRtspServer-1.0.typelib")):
        pytest.skip("gir1.2-gst-rtsp-server-1.0 is not installed")
    command = ["/usr/bin/python3", "-I", "-c", SERVER, str(port), password, pipeline]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()
