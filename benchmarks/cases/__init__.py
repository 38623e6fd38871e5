"""One module for each feature. A case's name begins with its module's."""
