//! Mutual TLS with nothing to set up. Every node derives the same authority from the deployment's
//! secret and issues itself a certificate, so knowing the secret is what makes a node a member.

use std::error::Error;
use std::time::Duration;

use aws_lc_rs::signature::Ed25519KeyPair;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tollgate_model::SecretKey;
use tonic::transport::{
    Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig,
};

/// Every node's certificate has this name: addresses change, and all members are trusted alike.
const NAME: &str = "node.tollgate.invalid";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// One connection carries every call between two nodes, so a slow stream must not fill its window.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Credentials {
    authority: Certificate,
    identity: Identity,
}

impl Credentials {
    pub(crate) fn derive(secret: &SecretKey) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let seed = secret.derive("tollgate cluster certificate authority");
        let key =
            KeyPair::try_from(Ed25519KeyPair::from_seed_unchecked(&seed)?.to_pkcs8v1()?.as_ref())?;
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Tollgate cluster");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = CertifiedIssuer::self_signed(authority, key)?;

        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new([NAME.into()])?.signed_by(&key, &authority)?;
        let identity = Identity::from_pem(certificate.pem(), key.serialize_pem());
        Ok(Self { authority: Certificate::from_pem(authority.pem()), identity })
    }

    pub(crate) fn server(&self) -> Result<Server, tonic::transport::Error> {
        let tls = ServerTlsConfig::new()
            .identity(self.identity.clone())
            .client_ca_root(self.authority.clone());
        Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(u32::MAX >> 1)
            .tls_config(tls.timeout(HANDSHAKE_TIMEOUT))
    }

    /// It connects when first used, and again after a failure.
    pub(crate) fn channel(&self, address: &str) -> Result<Channel, tonic::transport::Error> {
        let tls = ClientTlsConfig::new()
            .identity(self.identity.clone())
            .ca_certificate(self.authority.clone());
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .connect_timeout(HANDSHAKE_TIMEOUT)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .tls_config(tls.domain_name(NAME).timeout(HANDSHAKE_TIMEOUT))?;
        Ok(endpoint.connect_lazy())
    }
}

#[cfg(test)]
mod tests {
    use tonic::codegen::{Service, http};
    use tonic::transport::server::TcpIncoming;

    use super::*;

    async fn answers(mut channel: Channel) -> bool {
        let request = http::Request::post("/any/thing").body(tonic::body::Body::empty()).unwrap();
        std::future::poll_fn(|context| channel.poll_ready(context)).await.is_ok()
            && channel.call(request).await.is_ok()
    }

    #[tokio::test]
    async fn only_a_holder_of_the_secret_gets_an_answer() {
        let derive =
            |letter: &str| Credentials::derive(&letter.repeat(32).parse().unwrap()).unwrap();
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = incoming.local_addr().unwrap().to_string();
        tokio::spawn(
            derive("a")
                .server()
                .unwrap()
                .add_routes(Default::default())
                .serve_with_incoming(incoming),
        );

        assert!(answers(derive("a").channel(&address).unwrap()).await);
        let trusting = Credentials { authority: derive("a").authority, ..derive("b") };
        let distrusting = Credentials { identity: derive("a").identity, ..derive("b") };
        let nameless =
            ClientTlsConfig::new().ca_certificate(derive("a").authority).domain_name(NAME);
        let endpoint = |scheme| Endpoint::from_shared(format!("{scheme}://{address}")).unwrap();
        for stranger in [
            trusting.channel(&address).unwrap(),
            distrusting.channel(&address).unwrap(),
            endpoint("https").tls_config(nameless).unwrap().connect_lazy(),
            endpoint("http").connect_lazy(),
        ] {
            assert!(!answers(stranger).await);
        }
    }
}
