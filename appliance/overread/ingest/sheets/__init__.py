"""This package reads label sheets and question sets, and finds the images that their rows name."""
