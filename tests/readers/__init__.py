"""Other engines read what Stoplog wrote. `make test-readers` runs it."""
