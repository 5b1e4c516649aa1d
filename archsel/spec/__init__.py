"""Text becomes tokens, and tokens become requests for targets."""
