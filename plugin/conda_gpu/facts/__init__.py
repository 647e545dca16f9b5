"""What is known of each package's GPU needs, from the catalogue, from its metadata or from its binaries."""
