"""Holds the `rest` source and the `http` sink, with the client and the credentials that they share."""
