# MLflow. Passwords and tokens come from its MLFLOW_TRACKING_* variables.
mlflow: true
uri: null                 # a server, or sqlite:///runs.db; null: MLFLOW_TRACKING_URI, else MLflow's default
