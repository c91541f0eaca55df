"""duplicates: find candidate pairs, verify them by their pixels, and judge each group."""
