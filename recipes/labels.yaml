# The model that weighs labels. README.md beside this file gives the command.
steps: 1200
learning_rate: 1.0e-2
weight_decay: 0.2
episodes: 70
batch: 6
f1_weight: 3
harm_weight: 15
namesakes_weight: 0.4
stay_weights: {counted: 8, described: 16, bare: 8, alone: 3}
