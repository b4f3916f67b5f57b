"""The graph's nodes. Each is a function from a `Run` to the name of the next node."""
