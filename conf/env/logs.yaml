# No simulator: the spaces come from data.path.
defaults:
  - override /agent@_global_.agent: cql

name: logs
id: logs
tuned:
  objective: estimate
  network: {hidden: [128, 128], text: ngrams}
  eval: {episodes: 0}
