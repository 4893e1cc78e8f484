"""Planning a run, carrying it out, and looking at what it found."""
