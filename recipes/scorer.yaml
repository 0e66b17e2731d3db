# The default scorer. README.md beside this file gives the commands.
extends: warm
base: sentence-transformers/all-MiniLM-L6-v2
scorer_fit:
  differences: {epochs: 3, share: 1, batch: 4, learning_rate: 0.03}
  members: 4
  start: earlier-scorer.safetensors
  networks: {steps: 500, learning_rate: 7.0e-4, weight_decay: 0.05, dropout: 0.07}
  general_weight: 1.5
  mentions: {steps: 400, learning_rate: 0.02, weight_decay: 0.1, dropout: 0.05}
  recall_weight: 0.8
