"""The commands: their options, and their text and JSON output."""
