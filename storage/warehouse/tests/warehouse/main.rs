//! The warehouse through its public interface, as one binary so that it is linked once.

#![cfg(test)]

mod archive;
mod encoding;
mod expiry;
mod links;
mod locations;
mod pointer;
mod rows;
mod schemas;
mod segments;
mod sorting;
mod store;
mod table;
mod tables;
mod transfers;
