"""What makes the methods fast: compiled loops, vector registers and threads."""
