"""What the backends share to read connection strings."""
