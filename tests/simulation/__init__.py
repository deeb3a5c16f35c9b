"""The real head among model clients, in seeded interleavings with deaths at any step."""
