# The default span model of the multilingual base. README.md beside this file gives the commands.
extends: warm
span_fit:
  epochs: 3
  share: 1
  batch: 24
  micro_batch: 24
  learning_rate: 8.0e-4
  new_weights_rate: 3.0e-3
  dropout: 0.1
  dev_checks: 1
  without_encoder: 0.1
  kept_of_start: 0.3
  left_out: [humboldt-people]
