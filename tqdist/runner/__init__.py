"""Recipe to plan to run: decides what is stale, and is the only caller of the store's writers."""
