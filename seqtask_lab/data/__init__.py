"""Work on a user's own log: reading it, learning a policy from it and evaluating one on it."""
