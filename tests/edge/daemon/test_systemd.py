"""The unit, and what the daemon tells systemd."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.broker import DEADLINE, Daemon

SYSTEMD = Path(__file__).parents[3] / "systemd"


@pytest.fixture(params=["plain", "gpu"])
def unit(request, tmp_path):
    """The unit with this environment's program in it, with or without the drop-in."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    text = (SYSTEMD / "flowpath-edge.service").read_text()
    path = tmp_path / "flowpath-edge.service"
    path.write_text(text.replace("/opt/flowpath-edge/bin/flowpath-edge", sys.executable))
    if request.param == "gpu":
        (tmp_path / "flowpath-edge.service.d").mkdir()
        shutil.copy(SYSTEMD / "gpu.conf", tmp_path / "flowpath-edge.service.d")
    return path


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_the_unit_verifies_with_no_remark(unit):
    done = analyze("verify", "--recursive-errors=no", unit)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_units_exposure_is_at_most_two(unit):
    report = analyze("security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level.*: (\d+\.\d)", report)[1]) <= 2.0


@pytest.mark.parametrize("is_abstract", [False, True])
def test_systemd_hears_of_each_stage_and_the_watchdog_is_fed_only_by_the_loop(
    broker, tmp_path, is_abstract
):
    def hear(text):
        while text not in (told := manager.recv(4096).decode()):
            pass
        return told

    name, pipe = str(tmp_path.parent / f"notify{is_abstract:d}"), tmp_path / "daemon.toml"
    variables = {"NOTIFY_SOCKET": "@" * is_abstract + name, "WATCHDOG_USEC": "200000"}
    pipe.touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * is_abstract + name)
        manager.settimeout(DEADLINE)
        with Daemon(broker, "--config", pipe, env=os.environ | variables, ready=False) as daemon:
            assert manager.recv(4096).startswith(b"READY=1\n")
            assert hear("STATUS=Serving") == f"STATUS=Serving on {broker.url}"
            hear("WATCHDOG=1")
            # Reading a config that is a pipe with no writer hangs the loop, and no other thread.
            pipe.unlink()
            os.mkfifo(pipe)
            daemon.process.send_signal(signal.SIGHUP)
            hear("RELOADING=1")
            assert daemon.metrics()["connected"] == 1
            manager.settimeout(1)
            with pytest.raises(TimeoutError):
                manager.recv(4096)
            manager.settimeout(DEADLINE)
            pipe.write_text("")
            hear("READY=1")
            hear("WATCHDOG=1")
            daemon.process.terminate()
            hear("STOPPING=1")
            assert daemon.process.wait(DEADLINE) == 0
