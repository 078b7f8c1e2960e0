"""The one loop that joins a problem and an agent, and the threads that run it."""
