"""The decode loop: requests, their scheduler, and the text that they produce."""
