defaults:
  - atari
  - _self_

name: breakout
id: ALE/Breakout-v5
