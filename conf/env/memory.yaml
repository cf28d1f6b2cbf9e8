name: memory
id: dqn_runner/Memory-v0
kwargs: {length: 10}
