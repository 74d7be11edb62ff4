"""The MMDL paper's patch descriptors, computed once for each scale of an image and pooled for each patch."""
