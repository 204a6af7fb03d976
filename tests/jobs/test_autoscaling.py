"""Ray's own autoscaler, on fake nodes."""

import pytest

from tests.cluster import Cluster
from tests.runs import QUICK_OPTIONS, clip, manifest, results, row

A100 = {"CPU": 1, "GPU": 1, "accelerator_type:A100": 1, "object_store_memory": 100_000_000}
OPTIONS = [*QUICK_OPTIONS, "--set", "device=cpu", "--set", "edits_per_unit=1"]


@pytest.fixture(scope="module")
def cluster():
    groups = {"a100": {"resources": A100, "node_config": {}, "min_workers": 0, "max_workers": 4}}
    with Cluster(jobs=True, worker_groups=groups) as cluster:
        yield cluster


def test_an_accelerator_that_no_group_has_is_refused(cluster, tmp_path):
    table = manifest(tmp_path, [row(clip(tmp_path))])
    job = cluster.submit(
        "-m", "jobs.edit", table, tmp_path / "out", "--set", "accelerator=H100", *QUICK_OPTIONS, "--set", "device=cuda"
    )
    assert job.returncode != 0 and "no H100 GPU here, and no autoscaler can add one" in job.stdout, job.stdout


def test_a_job_starts_from_zero_workers_and_grows_to_max_gpus_and_no_further(cluster, tmp_path):
    assert len(cluster.listed("nodes")) == 1
    table = manifest(tmp_path, [row(clip(tmp_path), f"circle {n}") for n in range(40)])
    job = cluster.submit("-m", "jobs.edit", table, tmp_path / "out", *OPTIONS, "--max-gpus", 2)
    assert job.returncode == 0 and "up to 2 editors on A100 GPUs" in job.stdout, job.stdout
    assert [result["status"] for result in results(tmp_path / "out")] == ["done"] * 40
    assert sum(node["resources_total"].get("GPU", 0) for node in cluster.listed("nodes")) == 2
