"""Callbacks for training libraries. Each module imports its library, and this one none."""
