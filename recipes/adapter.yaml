# The default adapter of the English base. README.md beside this file gives the commands.
extends: warm
base: sentence-transformers/all-MiniLM-L6-v2
rows: 1000000
pretraining:
  mask_rate: 0.85
  density_power: 0
  look_alikes: 3
  stages:
    - {epochs: 1, share: 1, batch: 160, micro_batch: 160, learning_rate: 5.0e-4, rows_rate: 0, dropout: 0.2, dev_checks: 8}
scorer: {max_pages: 0}
spans: {max_pages: 0}
check: {max_pages: 0}
