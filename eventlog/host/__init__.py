"""This machine and this user: folders, disks, keys and the terminal."""
