"""The checks behind the doctor's checklist. Each yields facts as text, and a `Finding` for each problem."""
