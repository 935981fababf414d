"""Measures Stoplog and its peers. See docs/performance.md."""
