"""A command's input as a frame: from a table, Parquet or text files."""
