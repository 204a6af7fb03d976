"""What the jobs with a section of their own in the config file share."""

import argparse
from typing import Any

from pipeline import storage
from pipeline.arguments import add_settings, options_of
from pipeline.config import read_yaml
from pipeline.errors import UsageError


def job_parser(description: str | None, **positionals: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name, help in (positionals | {"out": "the output folder"}).items():
        parser.add_argument(name, metavar=name.upper(), help=help)
    add_settings(parser)
    return parser


def configured(args: argparse.Namespace, section: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The job's own section of the config file, and the settings: the rest of the file, under the options."""
    values = read_yaml(storage.absolute(args.config)) if args.config else {}
    own = values.pop(section, None) or {}
    if not isinstance(own, dict):
        raise UsageError(f"`{section}` in the config file must hold `name: value` lines")
    return own, values | options_of(args)
