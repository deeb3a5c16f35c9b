"""What is said between processes, and how it is encoded. No sockets, no threads."""
