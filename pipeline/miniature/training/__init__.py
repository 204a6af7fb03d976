"""Seeded training of the miniature models: `python -m pipeline.miniature.training --help`."""
