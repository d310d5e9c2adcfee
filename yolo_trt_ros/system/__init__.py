"""The operating system's side: files, child processes, optional libraries, progress."""
