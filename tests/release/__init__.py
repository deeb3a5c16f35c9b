"""What release 0.1.0 offered and stored, which every later release must honour."""
