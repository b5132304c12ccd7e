"""Clients that train a PyTorch module."""
