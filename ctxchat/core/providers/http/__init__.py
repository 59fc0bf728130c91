"""Sending a request, streaming its reply, and putting a failure into words."""
