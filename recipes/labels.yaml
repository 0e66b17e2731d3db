# The model that weighs labels. README.md beside this file gives the command.
steps: 900
learning_rate: 1.0e-2
weight_decay: 0.1
episodes: 70
batch: 6
f1_weight: 3
namesakes_weight: 0.2
stay_weight: 5
