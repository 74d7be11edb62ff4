"""Deep multiple-instance learning (Wu et al., CVPR 2015): one network for regions, keywords and both."""
