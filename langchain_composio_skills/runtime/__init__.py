"""What runs a node: the adapter to LangGraph, threads, the run's context, tracing and middleware."""
