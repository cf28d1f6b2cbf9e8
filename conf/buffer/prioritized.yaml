# Draw steps in proportion to their error. Keys: buffer.priority.
prioritized: true
