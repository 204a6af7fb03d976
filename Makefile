PYTHON ?= python3

.PHONY: demo test lint

demo: .venv/ready
	.venv/bin/infusion demo

test: .venv/ready
	.venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
