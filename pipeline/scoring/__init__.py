"""Metrics of an edit, from its frames and prompts."""
