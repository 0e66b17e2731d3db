# Starts from a sentence encoder, so that half an hour on a laptop already helps.
# On a default base it goes on training the shipped adapter. On another, or with `method: {adapter: false}`, it
# trains the whole transformer, and only then uses rows_share, the encoders' stages and the loss's settings.
base: null
method: {}
rows: 20000
rows_share: 0.14
dropout: 0.0
pretraining:
  mask_rate: 0.8
  popularity_offset: true
  rivals_weight: 3.0
  context_weight: 0.3
  density_power: 4.0
  namesakes: 15000
  stages:
    - {epochs: 2, share: 0.45, batch: 32, learning_rate: 1.0e-4, new_weights_rate: 5.0e-4, rows_rate: 0, frozen: words}
description: {epochs: 1, share: 0.005, batch: 64, micro_batch: 32, learning_rate: 1.0e-5, frozen: words}
hyperlink: {epochs: 3, share: 0.125, batch: 48, micro_batch: 24, learning_rate: 1.0e-4, new_weights_rate: 5.0e-4, frozen: words}
scorer: {share: 0.28}
