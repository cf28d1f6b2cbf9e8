# Needs the box2d extra.
name: lunarlander
id: LunarLander-v3
