"""Whether a write may happen, and the journal that keeps it from happening twice."""
