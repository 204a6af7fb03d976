"""Zero-shot, text-driven video editing in bulk."""
