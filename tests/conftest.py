"""Confines Ray and the S3 clients to this machine, before any test imports them."""

import os
import tempfile
from pathlib import Path

from hypothesis import settings

_home = Path(tempfile.mkdtemp(prefix="infusion-tests-"))
# Without this file a Ray head asks cloud metadata services who hosts it.
(_home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
os.environ.pop("RAY_ADDRESS", None)
os.environ.update(
    HOME=str(_home),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",
)

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

pytest_plugins = ["tests.s3", "tests.runs"]
