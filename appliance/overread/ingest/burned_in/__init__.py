"""Finding writing in an image that may identify someone."""
