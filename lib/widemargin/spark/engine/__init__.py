"""The Spark engine: cached blocks, and the steps and state that travel to the executors."""
