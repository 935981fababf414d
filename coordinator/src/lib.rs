//! The Raft node, the decider, the leader's duties and the HTTP API.
