"""What was held out, how it was scored, and the result type that says both."""
