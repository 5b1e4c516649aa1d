"""Turns a front's arguments and this machine's facts into the values that the pure layers take."""
