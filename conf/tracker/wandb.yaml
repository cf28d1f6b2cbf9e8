# Weights & Biases. Its key, host and mode come from `wandb login` and its WANDB_* variables.
wandb: true
entity: null              # the team; null: your default
