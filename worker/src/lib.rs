//! Runs tasks: reads spans, seals blocks, uploads and publishes them.
