"""What a provider's error means, and how a request is changed in answer to it."""
