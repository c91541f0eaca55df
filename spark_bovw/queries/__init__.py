"""Questions to an index. Each has one module or folder, with all of its steps."""
