"""Recipes: steps that run with no model. Their format, their replay on the engine, and their making from a run."""
