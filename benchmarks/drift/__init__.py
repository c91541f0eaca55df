"""The drift alarm: how often it sounds, and what it costs."""
