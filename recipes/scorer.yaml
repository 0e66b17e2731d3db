# The default scorer. README.md beside this file gives the commands.
extends: warm
base: sentence-transformers/all-MiniLM-L6-v2
scorer_fit:
  differences: {epochs: 3, share: 1, batch: 4, learning_rate: 0.03}
  members: 4
  draft: {steps: 300, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.03}
  draft_mentions: 100
  networks: {steps: 1000, learning_rate: 0.01, weight_decay: 0.05, dropout: 0.03}
  mentions: {steps: 400, learning_rate: 0.02, weight_decay: 0.1, dropout: 0.05}
  most_absent: 0.28
