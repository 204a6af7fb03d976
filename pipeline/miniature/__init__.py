"""A drawn world and small models trained on it, so that the demo and the tests need no download."""
