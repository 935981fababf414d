//! The SQL dialect of filters and computed columns.
