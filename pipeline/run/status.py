"""How an output folder stands, during a run or after it."""

from pipeline import storage
from pipeline.errors import UsageError
from pipeline.results import read_results
from pipeline.run.lease import claims, is_live
from pipeline.run.progress import describe_progress
from pipeline.run.summary import Summary


def status(out: str) -> str:
    lines = []
    for run, claim in claims(out).items():
        progress = describe_progress(claim) if "to_do" in claim else "starting"
        if is_live(claim):
            lines += [f"Run {run} is working: {progress}"]
        else:
            lines += [f"Run {run} was killed; run the same command to go on. It had got to: {progress}"]
        lines += [f"  {count:,} failed like {example}" for example, count in claim.get("failures", [])]
    if storage.exists(f"{out}/results.parquet"):
        lines.append(f"results.parquet: {Summary.of(out, read_results(out))}")
    if not lines:
        raise UsageError(f"no run has written to {out}")
    return "\n".join(lines)
