"""What we know about cards, drivers, CUDA and frameworks: data files, and pure rules over them."""
