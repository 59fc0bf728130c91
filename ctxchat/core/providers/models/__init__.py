"""What is known of a model, from the server, a bundled table and the provider's refusals."""
