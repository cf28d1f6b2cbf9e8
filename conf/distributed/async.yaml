# The server applies each worker's change as it arrives. With agent=a2c this is A3C. See docs/distributed.md.
name: async
workers: 2
round_steps: ${tuned:auto}  # each worker's steps in a round; auto: 250, or one rollout for a2c
max_staleness: auto       # drop a change that is more merges behind than this; auto: 4 * workers
max_restarts: 3           # replacements of one worker with no progress saved in between
address: null             # null: a private Ray on this machine; HOST:PORT or auto: a cluster from `ray start`
