# A trial of longer training, on running text of other fields and in German. README.md beside this file gives the commands.
extends: warm
base: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
rows: 1000000
pretraining:
  mask_rate: 0.85
  density_power: 0
  look_alikes: 3
  stages:
    - {epochs: 1, share: 1, batch: 160, micro_batch: 160, learning_rate: 7.0e-4, rows_rate: 0, dropout: 0.2, dev_checks: 8}
    - {epochs: 1, share: 1, batch: 160, micro_batch: 160, learning_rate: 4.0e-4, rows_rate: 0, dropout: 0.2, dev_checks: 8}
scorer: {max_pages: 0}
spans: {max_pages: 0}
check: {max_pages: 0}
