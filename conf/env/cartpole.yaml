name: cartpole
id: CartPole-v1
tuned:
  total_steps: 50000
