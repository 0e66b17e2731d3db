# The published method, with LUKE's pretraining settings. It needs all of Wikipedia and many GPUs.
# The encoders' epochs, rates and batches, and the shares of --minutes, are ours: the paper gives none.
base: google-bert/bert-base-uncased
method:
  warm_rows: false
  slot_words: false
  description_pooling: cls
  description_tokens: 512
  sentences: 8
  sentence_tokens: 62
  scorer: false
  window_tokens: 512
  window_slots: 128
  ensemble: mean
  confident: 1.0
rows: 1000000
rows_share: 0.01
dropout: 0.1
pretraining:
  mask_rate: 0.3
  popularity_offset: false
  rivals_weight: 0.0
  context_weight: 0.0
  density_power: 0.0
  slots_outside_rows: false
  stages:
    - {epochs: 1, share: 0.12, batch: 2048, micro_batch: 8, learning_rate: 5.0e-4, rows_rate: 5.0e-4, frozen: base}
    - {epochs: 6, share: 0.75, batch: 2048, micro_batch: 8, learning_rate: 5.0e-5, rows_rate: 5.0e-5}
description: {epochs: 3, share: 0.06, batch: 256, micro_batch: 8, learning_rate: 5.0e-5}
hyperlink: {epochs: 3, share: 0.06, batch: 256, micro_batch: 8, learning_rate: 5.0e-5, few_sentences: false}
spans: {epochs: 3, share: 0.01, batch: 64, learning_rate: 3.0e-4, new_weights_rate: 1.0e-3}
check: {max_pages: 0}  # The published model is kept as it comes out.
