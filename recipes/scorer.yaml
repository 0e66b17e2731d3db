# The default scorer. README.md beside this file gives the commands.
extends: warm
base: sentence-transformers/all-MiniLM-L6-v2
scorer_fit:
  differences: {epochs: 3, share: 1, batch: 4, learning_rate: 0.03}
  members: 4
  first: {steps: 250, learning_rate: 3.0e-3, weight_decay: 1.0, dropout: 0.12}
  final:
    start: earlier-scorer.safetensors
    steps: 80
    learning_rate: 3.0e-4
    weight_decay: 0.1
    dropout: 0.09
    general_weight: 3
  recall_weight: 0.9
