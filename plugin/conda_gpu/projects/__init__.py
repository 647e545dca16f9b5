"""Turn project files into a request, and report where a plan departs from them."""
