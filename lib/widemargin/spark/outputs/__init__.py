"""A command's result as a table or a file."""
