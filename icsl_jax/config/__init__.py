"""The config keys, and the files that set them."""
