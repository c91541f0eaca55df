"""What every package uses: messages, randomness, small helpers and the base of the settings."""
