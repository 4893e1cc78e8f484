"""The one decode loop, over any backend's graphs."""
