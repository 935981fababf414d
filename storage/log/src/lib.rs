//! The Raft log, the state and the event history on a coordinator's disk.
