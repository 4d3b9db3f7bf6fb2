"""history.db: what was read, spent and held, and the answers that are drawn from it."""
