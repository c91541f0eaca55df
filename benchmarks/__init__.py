"""The measurements behind the docs' tables. docs/benchmarks.md says how to run them."""
