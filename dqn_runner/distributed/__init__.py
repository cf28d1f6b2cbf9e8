"""Parameter-server training on Ray. `server` and `worker` hold the method, and know nothing of Ray."""
