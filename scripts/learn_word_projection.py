"""Learn the projection, shipped with mmil, from the text model's word vectors to 128 dimensions.

    python scripts/learn_word_projection.py

It is the PCA of the 4,000 commonest nouns among the model's own whole-word tokens.
"""

import numpy as np

from mmil.features.hub import locate
from mmil.keywords import vectors
from mmil.keywords.nouns import Noun, nouns_of

tokens = (locate(vectors.TEXT_MODEL).folder / "vocab.txt").read_text(encoding="utf-8").split()
words = [token for token in tokens if token.isalpha() and nouns_of(token) == (Noun(token, proper=False),)][:4000]
embed = vectors.text_model(None)
mean, axes = vectors.projection(np.array([embed(word) for word in words]))
np.savez(vectors.PROJECTION, mean=mean.astype(np.float16), axes=axes.astype(np.float16))
