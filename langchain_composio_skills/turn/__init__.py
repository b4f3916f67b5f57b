"""A model's turn, for the graph and the middleware alike: what it is shown, and what its reply sets going."""
