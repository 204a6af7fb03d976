preset: fast
crop: "1:1"
fps: 8
max_frames: 16
max_failed_share: 0.05
dataset:
  recipes:
    - "{caption}, ink painting"
    - "{caption} at night"
    # Clips whose caption has no dog are skipped.
    - edit: dog -> wolf
      scope: local
  candidates:
    - guidance: 5
    - guidance: 9
  keep:
    min_edit_accuracy: 0.75
  format: videofolder
