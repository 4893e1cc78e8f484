"""One file for each screen, in folders that follow the use cases in `overread.services`."""
