"""Plans of stages, run here or on Slurm."""
