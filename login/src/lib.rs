//! Tokens that expire: OAuth 2.0 client credentials, and Amazon MSK's signed URLs. No error holds a secret.

mod http;
mod msk;
mod oauth;
mod tokens;

pub use http::http_client;
pub use msk::aws_credentials;
pub use tokens::{Token, Tokens};
