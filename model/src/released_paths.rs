//! The paths under which release 0.1.0 offered the types that `stoplog_client::Client` takes. Programs may use them.

pub mod connection {
    pub use stoplog_config::Secret;
}

pub mod host {
    pub use stoplog_host::Host;
}

pub mod trust {
    pub use stoplog_config::trust::Tls;
}
