"""What a user derives from a log and keeps for next time. All of it can be deleted."""
