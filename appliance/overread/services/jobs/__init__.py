"""Work that the UI starts in a process of its own: a spec goes in, and events come out."""
