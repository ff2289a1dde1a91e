"""The tree runs on trio. This package lets it share a thread with a host that runs on asyncio."""
