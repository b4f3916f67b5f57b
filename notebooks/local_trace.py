"""Shows a trace without LangSmith.

The package adds its metadata to the runs of LangSmith's own tracer. So this keeps that tracer and replaces its client,
and what it prints is what would have been uploaded.
"""

from langchain_core.tracers import LangChainTracer
from langgraph.constants import TAG_HIDDEN


class LocalTrace:
    """Pass `tracer` as a callback. Its runs gather in `runs`, by id and in order, and go nowhere else."""

    def __init__(self):
        self.runs = {}
        self.tracer = LangChainTracer(client=self)

    def create_run(self, **run):
        self.runs[run["id"]] = run

    def update_run(self, run_id, **changes):
        self.runs[run_id] |= {key: value for key, value in changes.items() if value is not None}

    def show(self, parent=None, depth=0):
        """Print the tree, less the runs that are tagged as hidden."""
        for run in self.runs.values():
            if run.get("parent_run_id") == parent and TAG_HIDDEN not in (run.get("tags") or ()):
                paused = (run.get("error") or "").startswith("GraphInterrupt")
                note = "paused" if paused else run["extra"]["metadata"].get("composio_outcome", "")
                print(f"{'  ' * depth + run['name']:<40}{note}".rstrip())
                self.show(run["id"], depth + 1)
