"""The public ways to use a store: through a running scheduler, or through a client.

Each method is written once, as an async one: `Queries` reads, and `Commands` adds those that write
and wait. `Scheduler` carries them out through its node, and `StoreClient` directly on the database.
`BlockingCommands` wraps either for callers that cannot await.
"""
