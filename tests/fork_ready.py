"""What the process that commands are forked from does once, and each command would otherwise repeat."""

import gc

import numba

numba.njit(lambda: 0)()  # numba imports most of itself at its first use
gc.freeze()  # collections would walk, and so copy, all the libraries' objects
