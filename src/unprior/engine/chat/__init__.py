"""Conversations: their messages, their template, and the tool calls in a reply."""
