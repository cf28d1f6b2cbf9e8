# Also read episodes under a goal they reached, or a mission the env says they fulfilled. Keys: buffer.hindsight.
her: true
