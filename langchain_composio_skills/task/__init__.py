"""One task: how it begins, which tools it may call, and how it went."""
