"""The stages of a row: plain callables that Ray Data runs as tasks and actors."""
