"""A site's half of the private step: what it adds up, the noise, the masks and the ledger."""
