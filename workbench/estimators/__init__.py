"""The sheets' training algorithms, to be shown beside the posterior."""
