"""What a driver needs of LangGraph and LangChain: the user, the task's key, pauses, hooks and traces."""
