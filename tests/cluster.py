"""A real multi-node Ray cluster on loopback, with logical GPUs. It ends only the processes that it started."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from tests.s3 import free_ports

ROOT = Path(__file__).parents[1]
RAY = str(Path(sys.executable).with_name("ray"))
FAKE_PROVIDER, FAKE_HEAD = "ray.autoscaler._private.fake_multi_node.node_provider", "f" * 51 + "00000"


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.2)
    return result


def marked_processes(mark):
    """Ray's processes leave their parents, so they are found by a mark in their environment."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("INFUSION_TEST_NODE", "").startswith(mark):
                yield process


class Cluster:
    def __init__(self, jobs=False, worker_groups=None, **environment):
        self.folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        self.mark, self.nodes = uuid.uuid4().hex, {}
        port, dashboard, agent = free_ports(3)
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.environment = (
            os.environ
            | environment
            | {
                "RAY_AUTH_MODE": "disabled",
                # Keeps the environment readable, for `marked_processes`.
                "SPT_NOENV": "1",
                "RAY_health_check_period_ms": "1000",
                "RAY_health_check_initial_delay_ms": "1000",
            }
        )
        options = ["--head", f"--port={port}", f"--temp-dir={self.folder.name}", f"--include-dashboard={jobs}"]
        options += [f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}"]
        options += ["--node-ip-address=127.0.0.1", "--min-worker-port=0", "--max-worker-port=0"]
        options += ["--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000"]
        if worker_groups:
            options.append(f"--autoscaling-config={self._fake_cloud(worker_groups)}")
        self._start([RAY, "start", "--block", *options])

    def _fake_cloud(self, worker_groups):
        """Ray's own autoscaler, whose nodes are local processes. Ray's wheel offers the provider only as `external`."""
        provider = {"type": "external", "module": f"{FAKE_PROVIDER}.FakeMultiNodeProvider", "gcs_address": self.address}
        provider |= {"disable_node_updaters": True, "disable_launch_config_check": True, "launch_multiple": True}
        head = {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0}
        config = {"cluster_name": "fake", "provider": provider, "max_workers": 8, "head_node_type": "ray.head.default"}
        config |= {"available_node_types": {"ray.head.default": head, **worker_groups}, "auth": {}}
        config |= {f"{node}setup_commands": [] for node in ("", "head_", "worker_")}
        config |= {"file_mounts": {}, "cluster_synced_files": []}
        self.environment |= {"RAY_FAKE_CLUSTER": "1", "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD}
        self.environment |= {"RAY_NODE_TYPE_NAME": "ray.head.default"}
        self.environment |= {"RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        (file := Path(self.folder.name, "cloud.yaml")).write_text(json.dumps(config))
        return file

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(self.mark)
        self.folder.cleanup()

    def add_node(self, gpus, accelerator="A100"):
        folder = f"{self.folder.name}/{len(self.nodes)}"
        return self._start([sys.executable, "-m", "tests.node", self.address, folder, str(gpus), accelerator])

    def _start(self, command):
        mark, log = f"{self.mark}-{len(self.nodes)}-", Path(self.folder.name, f"{len(self.nodes)}.log")
        environment = self.environment | {"INFUSION_TEST_NODE": mark, "PYTHONUNBUFFERED": "1"}
        with log.open("w") as output:
            node = self.nodes[mark] = subprocess.Popen(command, env=environment, stdout=output, stderr=output, cwd=ROOT)
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return mark

    def kill(self, mark):
        """A node's mark, or the cluster's."""
        while processes := [p for p in marked_processes(mark) if p.is_running()]:
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)
        for name, node in self.nodes.items():
            if name.startswith(mark):
                node.wait()

    def listed(self, kind):
        return requests.get(f"{self.dashboard}/api/v0/{kind}?detail=1&limit=1000").json()["data"]["result"]["result"]

    def driver(self, *arguments, **options):
        """`python ARGUMENTS`, connected to this cluster."""
        environment = self.environment | {"RAY_ADDRESS": self.address, "INFUSION_TEST_NODE": f"{self.mark}-driver"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=environment, cwd=ROOT, text=True, **options)

    def submit(self, *arguments):
        """`ray job submit --working-dir . -- python ARGUMENTS`, to its end."""
        command = [RAY, "job", "submit", "--address", self.dashboard, "--working-dir", ".", "--", sys.executable]
        return subprocess.run(
            [*command, *map(str, arguments)],
            env=self.environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=600,
        )
