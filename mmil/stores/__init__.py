"""mmil's HDF5 stores. No other package touches h5py; docs/stores.md describes the format."""
