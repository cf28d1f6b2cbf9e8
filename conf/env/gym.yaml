# Any Gymnasium env: env=gym env.id=Taxi-v4, or env.id=my_module:Maze-v0 for your own.
name: gym
id: ???
