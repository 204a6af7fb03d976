# A nightly run. docs/settings.md lists every setting.
preset: quality
accelerator: A100
max_gpus: 32
max_gpu_hours: 200
# A few corrupt videos should not fail the night.
max_failed_share: 0.02
