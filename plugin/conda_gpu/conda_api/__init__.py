"""Every use of conda's less stable API: its configuration, its index, its solver and its installer."""
