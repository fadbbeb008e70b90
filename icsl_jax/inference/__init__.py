"""From a saved model and a text to a record."""
