"""Turns the files that users kept by hand into events."""
