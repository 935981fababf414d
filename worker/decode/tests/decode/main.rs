//! The decoder, driven as a task drives it. One binary, since each would link Arrow anew.
#![cfg(test)]

mod avro;
mod conversions;
mod debezium;
mod existing_tables;
mod first_release;
mod fuzz;
mod fuzz_envelopes;
mod fuzz_specs;
mod inference;
mod json;
mod keyed;
mod limits;
mod maps;
mod property;
mod protobuf;
mod records;
mod registry;
mod rescued;
mod runs;
mod shaping;
mod task;
mod unions;
mod unpacking;
