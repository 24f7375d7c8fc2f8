"""Files into a table, each once, and the table into new versions of a model."""
