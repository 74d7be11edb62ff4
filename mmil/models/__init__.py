"""One class for each kind of model, which fits, predicts, saves, loads and describes itself."""
