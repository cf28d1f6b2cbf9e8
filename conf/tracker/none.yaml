# Only the run's own folder. Options combine as a list: tracker=[wandb,mlflow].
{}
