"""Read-only summaries of the store, the graph and the models, for the admin routes and the command line."""
