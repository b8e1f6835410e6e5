"""The benchmark: a fixed set of problems on which any agent gets a score that papers can compare."""
