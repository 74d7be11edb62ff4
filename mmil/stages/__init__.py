"""Store to store, one module for each command. Heavy libraries load inside the stages that need them."""
