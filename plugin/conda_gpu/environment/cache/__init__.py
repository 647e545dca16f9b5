"""What conda-gpu keeps on disk: list it, find out what is in use, and remove the rest."""
