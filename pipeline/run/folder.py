"""What an output folder remembers, so that a new model revision or a retuned preset redoes nothing."""

from dataclasses import asdict
from typing import Any

from pipeline import storage
from pipeline.config import Settings
from pipeline.errors import InfusionError, UsageError
from pipeline.infusion.method import PRESETS
from pipeline.models import Model, Role, check_single_file, geometry, resolve
from pipeline.stages.store import FORMAT, encode, read_json


class Memory:
    """`out` is None for work that keeps nothing. `kind` tells edit runs from scored pairs."""

    def __init__(self, out: str | None = None, kind: str = "edits") -> None:
        self.address = f"{out}/output.json"
        stored = (out and read_json(self.address)) or {}
        if out and not stored:
            self._refuse_foreign(out)
        self.stored: dict[str, Any] = {"format": FORMAT, "kind": kind, "models": {}, "presets": {}, **stored}
        if self.stored["format"] > FORMAT:
            raise UsageError(f"{out} has format {self.stored['format']}; upgrade infusion-pipeline to open it")
        if self.stored["kind"] != kind:
            raise UsageError(f"{out} holds {self.stored['kind']}; choose another output folder for {kind}")

    def _refuse_foreign(self, out: str) -> None:
        names = storage.list_folder(out).keys()
        if "output.json" in names:
            raise InfusionError(
                f"{self.address} is damaged; restore it, or delete it to use the newest model revisions"
            )
        if "records" not in names and (taken := names & {"results.parquet", "captions.parquet", "report.html"}):
            raise UsageError(f"{out} holds a {min(taken)} that no run wrote; choose another output folder")

    def model(self, role: Role, name: str) -> Model:
        remembered = self.stored["models"].setdefault(role, {})
        model = resolve(role, name, remembered.get(name))
        remembered[name] = asdict(model)
        return model

    def editor(self, settings: Settings) -> tuple[dict[str, Model], tuple[int, int]]:
        """The editing model's parts, and its `geometry`."""
        models = {"model": self.model("model", settings.model)}
        if models["model"].path(weights=False).is_file():
            models["base"] = self.model("base", settings.base)
            check_single_file(models["model"], models["base"])
        if settings.lora:
            models["lora"] = self.model("lora", settings.lora)
        return models, geometry(models.get("base", models["model"]))

    def preset(self, name: str) -> dict[str, Any]:
        return dict(self.stored["presets"].setdefault(name, PRESETS[name]))

    def save(self) -> None:
        storage.write(self.address, encode(self.stored))
