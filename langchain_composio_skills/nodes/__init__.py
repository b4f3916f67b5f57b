"""The graph's nodes: functions from a `Run` to the name of the next node. The engine and the model loop do the work."""
