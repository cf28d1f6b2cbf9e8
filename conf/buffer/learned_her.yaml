# Hindsight for missions, written by a model trained on the successes so far. Keys: buffer.describer.
learned_her: true
