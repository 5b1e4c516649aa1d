"""The parent process of `archsel run`: survey, prepare, execute, and then verify or explain."""
