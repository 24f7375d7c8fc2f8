"""From the columns of a table, in Arrow, to numeric rows."""
