"""What each command does, from a request to a lock or an environment. Nothing here parses arguments or prints."""
