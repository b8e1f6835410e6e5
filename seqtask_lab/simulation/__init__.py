"""Two drivers for a block of replicates, and the metrics that both feed."""
