"""The InFusion method (Khandelwal 2023, arXiv 2308.00135), on tensors."""
