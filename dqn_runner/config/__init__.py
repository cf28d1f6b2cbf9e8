"""From YAML and overrides to one validated, typed config."""
