"""The state files that users' scripts read, and how they are kept safe from each other."""
