//! The decoder, driven as a task drives it. One binary, since each would link Arrow anew.
#![cfg(test)]

mod avro;
mod conversions;
mod fuzz;
mod inference;
mod json;
mod property;
mod protobuf;
mod records;
mod registry;
mod task;
