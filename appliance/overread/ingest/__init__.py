"""This package turns a site's files into cases and questions."""
