"""conda's entry point. Every conda command imports this, so it imports nothing heavy."""
