"""What the process offers: threads, memory, and a user who may watch or interrupt."""
