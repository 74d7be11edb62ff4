"""The MMDL paper's patch descriptors, computed once for each scale of an image and pooled for each patch.

Each makes as few calls from Python as it can: every call hands the GIL over, which is what limits threads.
"""
