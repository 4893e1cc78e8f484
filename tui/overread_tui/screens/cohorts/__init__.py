"""These screens take studies in, and review held images and mined pairs."""
