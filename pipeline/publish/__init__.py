"""What people take from a run: the filter, the report and the dataset exports."""
