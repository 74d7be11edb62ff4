"""Users' data: images, folders and tables, and the catalog that describes a data set."""
