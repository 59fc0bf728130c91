"""Talking to models. `connect` is the way in, and gives a `Provider`.

Each part uses only those below it:

    provider.py  counts and streams requests, and retries what may pass
    adapting.py  writes a request's body, and writes it differently after a refusal
    models/      what is known of a model: its limits, abilities and prices
    http/        the client, and the words for a request that failed
    endpoints/   a provider's address and key
    dialects/    the wire formats, one file each
    faults.py    what a provider's error means
"""
