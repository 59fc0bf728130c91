"""Talking to models. `connect` is the way in, and gives a `Provider`.

Each package uses only those below it:

    models/     what is known of a model: its limits, abilities and prices
    http/       the client, and the words for a request that failed
    endpoints/  a provider's address and key
    dialects/   the wire formats, one file each
    errors/     what a provider's error means, and how to adapt to it
"""
