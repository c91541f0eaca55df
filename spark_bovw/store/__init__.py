"""What jobs leave on storage, and how it is read back. Nothing here needs Spark."""
