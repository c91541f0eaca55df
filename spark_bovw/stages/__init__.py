"""The Spark side: one module for each stage, and what they share."""
