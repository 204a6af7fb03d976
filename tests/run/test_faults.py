"""Everything at once, on a multi-node cluster and a real S3 server. Set INFUSION_FAULT_SEEDS=0:20 for the long form."""

import os
import random
import select
import socket
import subprocess
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from pipeline import api, storage
from tests import s3
from tests.cluster import Cluster, marked_processes, wait_for
from tests.runs import QUICK, QUICK_OPTIONS, clip, frames_of, manifest, results, row

SEEDS = range(*map(int, os.environ.get("INFUSION_FAULT_SEEDS", "0:1").split(":")))
OPTIONS = [*QUICK_OPTIONS, "--window", "2", "--set", "device=cpu", "--set", "stall_seconds=6"]


class Outages:
    """Stands between the cluster and the S3 server, and drops every connection while it is down."""

    def __init__(self):
        self.listener, self.down_until = socket.create_server(("127.0.0.1", 0)), 0
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1], daemon=True).start()

    def relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", s3.PORT)) as server:
            while time.monotonic() > self.down_until:
                for ready in select.select([client, server], [], [], 0.5)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    (server if ready is client else client).sendall(data)


@pytest.fixture(scope="module")
def stormy(s3_server):
    outages = Outages()
    with outages.listener, Cluster(AWS_ENDPOINT_URL=outages.url) as cluster:
        yield cluster, outages, [cluster.add_node(gpus=1), cluster.add_node(gpus=1)]


def editors(cluster):
    return [p for p in marked_processes(cluster.mark) if "FaultyEditor" in " ".join(title(p))]


def title(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_survives_every_fault_with_at_most_one_rerun(seed, stormy, bucket, tmp_path, worked):
    cluster, outages, nodes = stormy
    rng, out = random.Random(seed), f"{bucket}/out"
    videos = [clip(bucket, f"{n}.mp4", seed=100 * seed + n, frames=rng.randint(2, 5)) for n in range(16)]
    good = [
        row(video, edit) for video in videos[:14] for edit in ("a blue circle", "a red square")[: rng.randint(1, 2)]
    ]
    good[0]["edit_prompt"] = "dawdle at ingest"
    # In the long form one fault of the two is at the editor, in company with sound rows. Each death reloads its model.
    stages = dict(
        zip(("crash", "hang"), rng.sample(["edit" if len(SEEDS) > 1 else "ingest", "ingest"], 2), strict=True)
    )
    bad = [
        row(videos[n if at == "edit" else -n], f"{fault} at {at}") for n, (fault, at) in enumerate(stages.items(), 1)
    ]
    bad += [row(videos[3], "raise at edit")]
    rows = rng.sample(good + bad, len(good + bad))
    table = manifest(bucket, rows)

    def kill_actor():
        rng.choice(wait_for(lambda: editors(cluster))).kill()

    def kill_node():
        cluster.kill(nodes.pop(rng.randrange(2)))
        nodes.append(cluster.add_node(gpus=1))

    def cut_storage():
        outages.down_until = time.monotonic() + rng.uniform(1, 3)

    def start():
        return cluster.driver("-m", "tests.run.faulty_job", table, out, *OPTIONS, stderr=subprocess.PIPE)

    def edits():
        return len(storage.list_folder(f"{out}/records/edit"))

    driver, made = start(), rng.randint(1, 4)
    wait_for(lambda: edits() >= made or driver.poll() is not None)
    assert driver.poll() is None, driver.stderr.read()
    driver.kill()
    driver.communicate()

    # The rerun meets the other faults, and no further run may be needed to put them right.
    wait_for(lambda: not editors(cluster))
    driver, made = start(), edits()
    wait_for(lambda: edits() > made or driver.poll() is not None)
    for fault in rng.sample([kill_actor, kill_node, cut_storage], 3):
        assert driver.poll() is None, driver.stderr.read()
        fault()
        time.sleep(rng.uniform(0, 1))
    log = driver.communicate(timeout=400)[1]
    assert driver.returncode == 3, log

    api.run(manifest(bucket, good), tmp_path, **QUICK, window=2)
    calm = {result["id"]: result for result in results(tmp_path)}
    stormed = results(out)
    assert [result["edit_prompt"] for result in stormed] == [r["edit_prompt"] for r in rows]
    assert {r["id"] for r in stormed if r["status"] == "done"} == calm.keys()
    for result in stormed:
        if result["id"] in calm:
            for video in ("source_video", "edited_video", "mask_video"):
                assert np.array_equal(frames_of(out, result[video]), frames_of(tmp_path, calm[result["id"]][video]))
        else:
            fault, _, stage = result["edit_prompt"].partition(" at ")
            assert result["failed_stage"] == stage
            assert ("as asked" if fault == "raise" else "died twice") in result["error"]
