"""What workers do, one file each."""
