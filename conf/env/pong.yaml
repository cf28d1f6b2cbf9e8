defaults:
  - atari
  - _self_

name: pong
id: ALE/Pong-v5
