"""Child processes: questions with a timeout, a user's build, and a compiler behind a stand-in."""
