"""Label sheets and question sets, and the images that their rows name."""
