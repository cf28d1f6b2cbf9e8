name: bitflip
id: dqn_runner/BitFlip-v0
kwargs: {bits: 15}
