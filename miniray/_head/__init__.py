"""The head: synchronous state machines, in a thin asyncio shell."""
