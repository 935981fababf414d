//! The retrying API client, for workers and the command line.
