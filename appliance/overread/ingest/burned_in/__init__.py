"""This package finds writing in an image that may identify someone."""
