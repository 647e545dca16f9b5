"""Put conflicts and choices into words: reasons, warnings, refusals and alternatives."""
