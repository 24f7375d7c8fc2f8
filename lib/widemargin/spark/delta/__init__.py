"""Delta tables, through Spark or on a local disk without it, and commits of which exactly one wins."""
