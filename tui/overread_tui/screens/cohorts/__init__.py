"""Taking studies in, and deciding about held images and mined pairs."""
