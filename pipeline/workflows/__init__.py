"""What the jobs do beyond one run: re-editing, dataset generation and the paper's evaluation."""
