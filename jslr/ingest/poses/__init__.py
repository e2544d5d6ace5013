"""Reading poses in the forms that people keep them in."""
