"""The contenders as they save and resume a whole training state."""
