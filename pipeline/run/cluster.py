"""The Ray that a run uses: the cluster it was submitted to, or one embedded in this process."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray
import ray.data

# Ray offers no public way to ask what an autoscaler could add.
from ray._private.state import state as ray_state


@contextmanager
def connected() -> Iterator[bool]:
    """Yields whether this is a cluster. A connection that the caller made stays theirs."""
    theirs, address = ray.is_initialized(), os.environ.get("RAY_ADDRESS")
    if not theirs:
        embedded = {} if address else {"address": "local", "include_dashboard": False, "object_store_memory": 512 << 20}
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **embedded)
    _configure_data()
    try:
        yield theirs or bool(address)
    finally:
        if not theirs:
            ray.shutdown()


def _configure_data() -> None:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    data = ray.data.DataContext.get_current()
    data.enable_progress_bars = data.print_on_execution_start = False
    # A long clip or a slow scale-up is no fault. Stages watch their own progress, and the driver watches for GPUs.
    data.execution_no_progress_timeout_s = -1
    # One bad node must not end the run; a model that loads nowhere must.
    data.max_consecutive_actor_init_deaths = 2
    # Rows are a few hundred bytes, and budgets split between stages would leave GPUs without an editor.
    data.op_resource_reservation_enabled = False
    # A pool with a queue asks for half as many actors again, and those that are waiting make the cluster grow.
    data.autoscaling_config.actor_pool_util_upscaling_threshold = 1.3


def live_nodes() -> set[str]:
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def _gpus(resources: dict[str, float], accelerator: str | None) -> int:
    return int(resources.get("GPU", 0)) if accelerator is None or f"accelerator_type:{accelerator}" in resources else 0


def gpus_present(accelerator: str | None) -> int:
    return sum(_gpus(node["Resources"], accelerator) for node in ray.nodes() if node["Alive"])


def gpus_possible(accelerator: str | None) -> float:
    """With all that an autoscaler may add."""
    groups = getattr(ray_state.get_cluster_config(), "node_group_configs", [])
    each = ((_gpus(dict(group.resources), accelerator), group.max_count) for group in groups)
    allowed = sum(gpus * (float("inf") if nodes < 0 else nodes) for gpus, nodes in each if gpus)
    return max(allowed, gpus_present(accelerator))


def await_autoscaler(seconds: float = 6) -> None:
    """A new head's autoscaler takes a moment to say what it could add."""
    deadline = time.monotonic() + seconds
    while ray_state.get_cluster_config() is None and time.monotonic() < deadline:
        time.sleep(0.5)


def accelerators() -> list[str]:
    prefix = "accelerator_type:"
    return sorted(name.removeprefix(prefix) for name in ray.cluster_resources() if name.startswith(prefix))


def cpus() -> tuple[int, int]:
    """In all, and on the largest node."""
    counts = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    return sum(counts), max(counts)
