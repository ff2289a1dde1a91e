"""The values that the scheduler reports, and the words and units that all layers share."""
