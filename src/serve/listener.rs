//! Takes a port, refusing one beyond loopback that nothing protects, and serves on it.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::middleware::from_fn_with_state;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use stoplog_config::trust::{Tls, Tokens};
use tokio::task::JoinHandle;
use tracing::warn;

use super::host_names::{self, HostNames};

/// How long the requests under way get when the node exits.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Listener {
    socket: TcpListener,
    tls: Option<RustlsConfig>,
    /// The only names that it answers to, where nothing else protects it.
    names: Option<HostNames>,
}

pub struct Server {
    handle: Handle<SocketAddr>,
    task: JoinHandle<std::io::Result<()>>,
}

/// The addresses and the certificate to listen with, unless the settings are refused.
pub async fn check(
    address: &str,
    tokens: &Tokens,
    tls: Option<&Tls>,
    insecure: bool,
) -> Result<(Vec<SocketAddr>, Option<RustlsConfig>)> {
    let resolved: Vec<_> =
        address.to_socket_addrs().with_context(|| format!("listen: `{address}` is not a host and a port"))?.collect();
    let exposed = resolved.iter().any(|address| !address.ip().is_loopback());
    if exposed && tokens.0.is_empty() && !insecure {
        bail!(
            "refusing to listen on {address}, beyond loopback, without tokens; add [tokens.NAME] to the config, or set `insecure = true`"
        );
    }
    let tls = match tls.map(|tls| (&tls.cert, &tls.key)) {
        Some((Some(cert), Some(key))) => {
            let loaded = RustlsConfig::from_pem_file(cert, key).await;
            Some(loaded.with_context(|| {
                format!("tls: cannot use the certificate {} with the key {}", cert.display(), key.display())
            })?)
        }
        Some(_) => bail!("tls: a node that listens needs both `cert` and `key`"),
        None => None,
    };
    if exposed && !tokens.0.is_empty() && tls.is_none() {
        warn!(address, "tokens will cross the network unencrypted; add [tls] to the config");
    }
    Ok((resolved, tls))
}

impl Listener {
    pub async fn bind(
        address: &str,
        tokens: &Tokens,
        tls: Option<&Tls>,
        insecure: bool,
        names: HostNames,
    ) -> Result<Self> {
        let (resolved, tls) = check(address, tokens, tls, insecure).await?;
        let socket = TcpListener::bind(resolved.as_slice()).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls, names: (tokens.0.is_empty() && !insecure).then_some(names) })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.socket.local_addr()?)
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address()?))
    }

    pub fn serve(self, mut router: Router) -> Result<Server> {
        if let Some(names) = self.names {
            router = router.layer(from_fn_with_state(names, host_names::guard));
        }
        let (handle, service) = (Handle::new(), router.into_make_service());
        let server = axum_server::from_tcp(self.socket)?.handle(handle.clone());
        let task = match self.tls {
            Some(tls) => {
                tokio::spawn(server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service))
            }
            None => tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service)),
        };
        Ok(Server { handle, task })
    }
}

impl Server {
    pub async fn stop(self) -> Result<()> {
        self.handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
        Ok(self.task.await??)
    }
}
