"""Settings: their types, how they are loaded, and their reference page."""
