"""infra/, the example files and the docs agree with the project."""

import json
import re
import shlex
import tomllib
from importlib import resources

import jsonschema
import pytest
import yaml

from pipeline.cli import build_parser
from pipeline.config import Cut, Settings, load_settings, read_yaml, validated
from pipeline.infusion.method import PRESETS, Method
from pipeline.manifest.reading import read_manifest
from pipeline.publish.selection import Thresholds
from pipeline.results import SCHEMA
from pipeline.workflows.dataset import Dataset
from pipeline.workflows.reedit import Reedit
from tests.cluster import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
INFRA = {file.name: file.read_text() for file in (ROOT / "infra").rglob("*") if file.is_file()}
DOCS = {file.name: file.read_text() for file in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def test_the_launcher_file_fits_rays_schema():
    launcher = yaml.safe_load(INFRA["aws.yaml"])
    jsonschema.validate(launcher, json.loads(resources.files("ray.autoscaler").joinpath("ray-schema.json").read_text()))
    workers = launcher["available_node_types"]["a100"]
    assert workers["min_workers"] == 0 and f"accelerator_type:{Settings().accelerator}" in workers["resources"]
    assert "--dashboard-host=127.0.0.1" in launcher["head_start_ray_commands"][-1]


def test_the_kubernetes_files_describe_one_cluster():
    spec = yaml.safe_load(INFRA["rayjob.yaml"])["spec"]["rayClusterSpec"]
    cluster, schedule = yaml.safe_load_all(INFRA["nightly.yaml"])
    assert cluster["spec"] == spec
    assert spec["rayVersion"] == PINS["ray"]
    assert f"accelerator_type:{Settings().accelerator}" in spec["workerGroupSpecs"][0]["resources"]
    assert schedule["spec"]["concurrencyPolicy"] == "Forbid"
    assert f"http://{cluster['metadata']['name']}-head-svc:8265" in INFRA["nightly.yaml"]


def test_versions_agree():
    import torch

    assert set(re.findall(r"infusion-pipeline:([\d.]+)", "".join([*INFRA.values(), *DOCS.values()]))) == {
        PROJECT["version"]
    }
    assert f"FROM python:{PROJECT['requires-python'].removeprefix('>=')}-" in INFRA["Dockerfile"]
    assert torch.__version__.startswith(PINS["torch"])
    assert torch.version.cuda is None or f"CUDA {torch.version.cuda}" in INFRA["Dockerfile"]


def test_every_command_in_infra_and_the_docs_parses():
    text = "\n".join([*INFRA.values(), *DOCS.values()]).replace("\\\n", " ")
    commands = [f"run {rest}" for rest in re.findall(r"python -m jobs\.edit ([^`\n]+)$", text, re.MULTILINE)]
    commands += re.findall(r"^(?:\.venv/bin/)?infusion (.+)$", text, re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        config = getattr(build_parser().parse_args(shlex.split(command, comments=True)), "config", None)
        assert config is None or (ROOT / config).exists()


@pytest.mark.parametrize(("job", "kind"), [("edit", None), ("reedit", Reedit), ("dataset", Dataset)])
def test_example_configs_load(job, kind):
    values = read_yaml(str(ROOT / "jobs" / "configs" / f"{job}.yaml"))
    if kind:
        assert validated(kind, values.pop(job)).model_fields_set
    assert load_settings(**values).max_failed_share > 0


@pytest.mark.parametrize("name", ["example.csv", "paper.csv"])
def test_example_manifests_have_no_bad_row(name):
    manifest = read_manifest(str(ROOT / "manifests" / name))
    assert {request.error for request in manifest.requests} == {None} and not manifest.extra.column_names


def test_every_setting_and_column_is_documented():
    settings = {*Settings.model_fields, *Method.model_fields, *Cut.model_fields} - {"method", "cut"}
    assert {name for name in settings if f"| `{name}` |" not in DOCS["settings.md"]} == set()
    outputs = DOCS["outputs.md"] + DOCS["metrics.md"] + DOCS["datasets.md"]
    assert {name for name in [*SCHEMA.names, *Thresholds.model_fields] if f"`{name}`" not in outputs} == set()


def test_the_documented_presets_are_the_real_ones():
    for name in Method.model_fields:
        cells = re.search(rf"^\| `{name}` \|(.*?)\|(.*?)\|(.*?)\|", DOCS["settings.md"], re.MULTILINE).groups()
        documented = [getattr(Method(**{name: cell.strip(" `")}), name) for cell in cells]
        assert documented == [getattr(Method(**preset), name) for preset in PRESETS.values()]


def test_links_lead_somewhere():
    for name, text in DOCS.items():
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / link).exists(), (name, link)
