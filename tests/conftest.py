import os

# Set before anything reads them. Only the live suite may see a real key.
os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGCHAIN_TRACING_V2"] = "false"
