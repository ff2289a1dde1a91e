"""The tree runs on trio. This lets it share a thread with a host that runs on asyncio."""
