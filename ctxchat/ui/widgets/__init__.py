"""The small widgets around the transcript and the composer."""
