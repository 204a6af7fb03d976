"""How an output folder stands, during a run or after it."""

from pipeline import storage
from pipeline.errors import UsageError
from pipeline.results import read_results
from pipeline.run.lease import claims, is_live
from pipeline.run.progress import describe_progress
from pipeline.run.summary import Summary
from pipeline.stages.store import read_json


def status(out: str) -> str:
    lines = []
    for run, claim in claims(out).items():
        progress = describe_progress(claim) if "to_do" in claim else "starting"
        if is_live(claim):
            lines += [f"Run {run} is working: {progress}"]
        else:
            lines += [f"Run {run} was killed; run the same command to go on. It had got to: {progress}"]
        lines += [f"  {count:,} failed like {example}" for example, count in claim.get("failures", [])]
    last = max(storage.list_folder(f"{out}/runs"), default=None)
    if last and not lines and _owes_results(f"{out}/runs/{last}"):
        lines.append(f"Run {last} stopped before it wrote its results; run the same command to go on")
    if storage.exists(f"{out}/results.parquet"):
        lines.append(f"results.parquet: {Summary.of(out, read_results(out))}")
    if not lines:
        raise UsageError(f"no run has written to {out}")
    return "\n".join(lines)


def _owes_results(run: str) -> bool:
    """A run that only captions has no scorer, and is not meant to write any."""
    config = read_json(f"{run}/config.json")
    return bool(config and "scorer" in config["models"] and not storage.exists(f"{run}/summary.json"))
