"""The one write path and the one read path, and the operations on a log as a whole."""
