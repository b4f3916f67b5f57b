"""A model that makes no mistake, for each agent. Scripted figures show what a task costs, not who can do it."""
