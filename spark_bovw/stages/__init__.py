"""A module for each stage. Each is handed what it needs, and knows no other stage."""
