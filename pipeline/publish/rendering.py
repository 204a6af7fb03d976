"""What the report and the dataset card share: templates, and users' text made fit to publish."""

import re
from typing import Any

import jinja2

from pipeline import storage


def redacted(value: Any) -> Any:
    """The value with `storage.redact` applied to all the text in it, at any depth."""
    if isinstance(value, str):
        return storage.redact(value)
    if isinstance(value, dict):
        return {name: redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(redacted, value))
    return value


def _markdown_text(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(value).split()))


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{seconds / size:,.1f} {unit}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pipeline.publish"),
    autoescape=jinja2.select_autoescape(["html"]),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(markdown_text=_markdown_text, duration=_duration, commas="{:,}".format)
