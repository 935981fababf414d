//! The warehouse through its public interface, as one binary so that it is linked once.

#![cfg(test)]

mod pointer;
mod rows;
mod segments;
mod store;
mod table;
mod tables;
