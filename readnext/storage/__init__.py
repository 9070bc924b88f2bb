"""Every Redis key, MongoDB collection and search index, with its bound and expiry."""
