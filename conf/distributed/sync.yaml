# Workers train for a round from the same weights, and the server averages their changes. See docs/distributed.md.
name: sync
workers: 2
backup_workers: 0         # of the workers: a round goes on without this many of the slowest
round_steps: ${tuned:auto}  # each worker's steps in a round; auto: 250, or one rollout for a2c
weighting: uniform        # or reward: workers with better recent returns count for more
max_restarts: 3           # replacements of one worker with no progress saved in between
address: null             # null: a private Ray on this machine; HOST:PORT or auto: a cluster from `ray start`
