"""Read the files that users hand to us: their encodings, and pip's requirements syntax."""
