"""Fault runs: real processes under steady load and seeded faults, checked by independent readers. Linux only."""
