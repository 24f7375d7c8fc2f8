"""Text files as people save them, turned into typed Arrow batches. Nothing here needs Spark."""
