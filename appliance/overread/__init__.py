"""Tells a hospital whether a medical vision-language model can be trusted on its own patients.

The stable interface is the `overread` command and its JSON. Of the Python names, only those in
`__all__` here are public.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
