"""Looking into a running runtime. Nothing here is imported until somebody does."""
