"""Time and memory at a tenth and at the whole of each limit."""
