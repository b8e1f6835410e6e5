"""How much to explore, by simulation."""
