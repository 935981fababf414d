//! Events, state and the pure rules that connect them.
