"""The anyio shell around the core."""
