//! Opening a connection. A name is resolved once, and the addresses that were judged are the ones
//! dialled, so a name that changes its answer gains nothing.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Egress, Permit};

/// For resolving and connecting, and again for the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one address has before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// Why there is no connection. No message tells what a name resolved to.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{host} is not a public address; the operator can allow its range with --egress-allow")]
    Refused { host: String },
    #[error("{host} is not among the addresses that were granted")]
    NotGranted { host: String },
    #[error("the name {host} could not be resolved: {cause}")]
    Resolve { host: String, cause: io::Error },
    #[error("could not connect to {host}: {cause}")]
    Connect { host: String, cause: io::Error },
    #[error("could not connect to {host} within {} s", CONNECT_TIMEOUT.as_secs())]
    Timeout { host: String },
    #[error("TLS with {host} failed: {cause}")]
    Tls { host: String, cause: io::Error },
    #[error("the URL {0}")]
    Url(&'static str),
}

impl Egress {
    /// A TCP connection to an address of `host` that the permit allows.
    pub async fn connect(
        &self,
        host: &str,
        port: u16,
        permit: impl Into<Permit<'_>>,
    ) -> Result<TcpStream, ConnectError> {
        let permit = permit.into();
        let attempt = async {
            let addresses = self.resolve(host, port, permit).await?;
            first_to_answer(addresses)
                .await
                .map_err(|cause| ConnectError::Connect { host: host.into(), cause })
        };
        timeout(CONNECT_TIMEOUT, attempt)
            .await
            .map_err(|_| ConnectError::Timeout { host: host.into() })?
    }

    async fn resolve(
        &self,
        host: &str,
        port: u16,
        permit: Permit<'_>,
    ) -> Result<Vec<SocketAddr>, ConnectError> {
        let mut addresses = self.resolver.resolve(unbracketed(host)).await.map_err(|cause| {
            ConnectError::Resolve { host: host.into(), cause: io::Error::other(cause) }
        })?;
        addresses.retain(|address| permit.grants(*address));
        if addresses.is_empty() {
            return Err(ConnectError::NotGranted { host: host.into() });
        }
        addresses.retain(|address| self.permits(*address, permit.reach));
        if addresses.is_empty() {
            return Err(ConnectError::Refused { host: host.into() });
        }
        Ok(addresses.into_iter().map(|address| (address, port).into()).collect())
    }

    /// Starts TLS on `stream`, and checks that the other end is `host`.
    pub(crate) async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        stream: S,
    ) -> Result<TlsStream<S>, ConnectError> {
        let failed = |cause| ConnectError::Tls { host: host.into(), cause };
        let name = match unbracketed(host).parse::<IpAddr>() {
            Ok(address) => address.into(),
            Err(_) => ServerName::try_from(host.to_owned())
                .map_err(|error| failed(io::Error::other(error)))?,
        };
        let config = self.tls.get_or_try_init(system_tls_config).await.map_err(failed)?;
        timeout(CONNECT_TIMEOUT, TlsConnector::from(config.clone()).connect(name, stream))
            .await
            .map_err(|_| ConnectError::Timeout { host: host.into() })?
            .map_err(failed)
    }
}

fn unbracketed(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    loop {
        attempts.extend(waiting.next().map(TcpStream::connect));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(stream))) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// Reads the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
async fn system_tls_config() -> io::Result<Arc<ClientConfig>> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        return Err(io::Error::other(
            "this machine trusts no authority; install ca-certificates or set SSL_CERT_FILE",
        ));
    }
    Ok(tls_config(roots))
}

pub(crate) fn tls_config(roots: RootCertStore) -> Arc<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the default provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Arc::new(config)
}
