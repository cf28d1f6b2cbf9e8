name: minatar
id: MinAtar/Breakout-v0
