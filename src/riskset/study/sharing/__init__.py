"""What may leave the server: no small count, and no value from which one follows."""
