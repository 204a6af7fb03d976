"""A worker node: ADDRESS FOLDER GPUS ACCELERATOR. `ray start` can't join while Ray is confined to loopback."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    address, folder, gpus, accelerator = sys.argv[1:]
    settings = RayParams(
        gcs_address=address,
        # Nodes that shared a folder would unpack a job's files over each other.
        temp_dir=folder,
        node_ip_address="127.0.0.1",
        num_cpus=0,
        num_gpus=int(gpus),
        resources={f"accelerator_type:{accelerator}": 1},
        object_store_memory=100_000_000,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
    )
    node = Node(settings, head=False, spawn_reaper=False)
    print("Ray runtime started")
    signal.pause()
