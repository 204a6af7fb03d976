"""A real S3 server (SeaweedFS) on loopback, started once for the tests that ask for a bucket."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager

import pytest
import s3fs


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


# Set on import, so that every Ray process and every cached file system sees the same server.
PORT = int(os.environ.setdefault(f"INFUSION_S3_PORT_{os.getenv('PYTEST_XDIST_WORKER')}", str(free_ports(1)[0])))
os.environ.update(
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{PORT}",
)


@contextmanager
def seaweed():
    names = ["master.port", "volume.port", "filer.port"]
    names += [f"{name}.grpc" for name in [*names, "s3.port"]]
    with tempfile.TemporaryDirectory() as folder:
        command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", f"-s3.port={PORT}"]
        command += [f"-{name}={port}" for name, port in zip(names, free_ports(len(names)), strict=True)]
        command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"]
        command += ["-volume.max=400", "-s3.port.iceberg=0"]
        command += [f"-filer.localSocket={folder}/f.sock", f"-s3.localSocket={folder}/s.sock"]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            _wait_for_writes()
            yield server
        finally:
            server.kill()
            server.wait()


def _wait_for_writes():
    fs, deadline = s3fs.S3FileSystem(skip_instance_cache=True), time.monotonic() + 120
    while True:
        try:
            fs.makedirs("tests", exist_ok=True)
            return fs.pipe_file("tests/ready", b"ready" * 1000)
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


@pytest.fixture(scope="session")
def s3_server():
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    with seaweed() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    """An empty S3 folder."""
    return f"s3://tests/{uuid.uuid4().hex}"
