"""Training and assessing a flaw model, which learns from good images alone."""
