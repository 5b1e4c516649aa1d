"""The Python hook, which is copied to the stand-ins' tree."""
