"""The MIL network as a model: what it takes from a bag, how it is fitted, and how it scores."""
