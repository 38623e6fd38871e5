"""A reader for each table format, and the rows and columns that they share."""
