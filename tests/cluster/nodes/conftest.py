"""torchrun and Ray listen on every interface, so these tests run with none but loopback."""

import ctypes
import shutil
import subprocess

import pytest

CLONE_NEWNET = 0x40000000


@pytest.fixture(scope="module", autouse=True)
def loopback_only():
    """Move this thread, and so every process that it starts, into a new network namespace."""
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside, pytest.MonkeyPatch.context() as patch:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("a network namespace needs CAP_SYS_ADMIN")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            patch.setenv("FACEWRIGHT_NODE_ADDRESS", "127.0.0.1")
            patch.setenv("GLOO_SOCKET_IFNAME", "lo")
            patch.setenv("RES_OPTIONS", "attempts:0")  # torch looks up its peers' names
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="module")
def seaweed(loopback_only, start_seaweed):
    with start_seaweed() as port:
        yield port
