"""The model's side of a task: what it is shown, what it may call, and what its reply sets in motion."""
