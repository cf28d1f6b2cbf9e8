name: fetch
id: dqn_runner/Fetch-v0
kwargs: {size: 6, objects: 2, max_steps: 30, split: train}
