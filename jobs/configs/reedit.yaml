max_failed_share: 0.02
reedit:
  failed: true
  below:
    edit_accuracy: 0.75
  change:
    guidance: 10
    fusion_end: 0.4
