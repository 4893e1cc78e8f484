"""The decode loop, which runs on any backend's graphs."""
