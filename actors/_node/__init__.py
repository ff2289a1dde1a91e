"""The actors that the scheduler is made of."""
