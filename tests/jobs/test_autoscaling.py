import json
import subprocess

from tests.cluster import Cluster
from tests.runs import QUICK_OPTIONS, clip, manifest, results, row

HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"


def test_a_job_starts_from_zero_workers_under_rays_own_autoscaler(tmp_path):
    a100 = {"resources": {"CPU": 1, "GPU": 1, "accelerator_type:A100": 1, "object_store_memory": 100_000_000}}
    config = {
        "cluster_name": "fake_multinode",
        "max_workers": 2,
        "provider": {
            "type": "fake_multinode",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": HEAD,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
            "a100": a100 | {"node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "idle_timeout_minutes": 5,
    }
    (tmp_path / "cluster.yaml").write_text(json.dumps(config))
    fake = {"RAY_FAKE_CLUSTER": "1", "RAY_CLOUD_INSTANCE_ID": HEAD, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD}
    options = [f"--autoscaling-config={tmp_path}/cluster.yaml"]
    with Cluster(
        head_options=options, RAY_enable_autoscaler_v2="1", AUTOSCALER_UPDATE_INTERVAL_S="1", **fake
    ) as cluster:
        table = manifest(tmp_path, [row(clip(tmp_path), f"circle {n}") for n in range(8)])
        arguments = [table, tmp_path / "out", *QUICK_OPTIONS, "--set", "device=cpu", "--set", "edits_per_unit=1"]
        driver = cluster.driver("-m", "jobs.edit", *arguments, stderr=subprocess.PIPE)
        log = driver.communicate(timeout=300)[1]
        assert driver.returncode == 0 and "up to 2 editors on A100 GPUs" in log, log
        assert [result["status"] for result in results(tmp_path / "out")] == ["done"] * 8

        count = cluster.driver(
            "-c", "import ray; ray.init(); print(ray.cluster_resources()['GPU'])", stdout=subprocess.PIPE
        )
        assert count.communicate()[0].split()[-1] == "2.0"
