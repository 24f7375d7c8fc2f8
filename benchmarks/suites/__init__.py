"""One module for each table or group of tables on the benchmark page."""
