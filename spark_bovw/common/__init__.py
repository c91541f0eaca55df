"""What every package uses: storage, messages, randomness and the base of the settings."""
