"""The two Spark engines, and what it takes to start them."""
