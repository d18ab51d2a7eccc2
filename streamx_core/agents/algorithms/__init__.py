"""One module for each learning algorithm, and the base classes that several share."""
