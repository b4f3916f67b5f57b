"""Local files: the one folder that a task may read and write, and the formats in which items are saved."""
