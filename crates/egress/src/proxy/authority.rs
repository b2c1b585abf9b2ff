//! The deployment's own certificate authority, which only its sandboxes trust.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;
use tollgate_model::SecretKey;

/// Where a sandbox finds the folder that [`Authority::write_trust`] fills.
pub const TRUST_FOLDER: &str = "/etc/tollgate";
/// The system's authorities and ours, for programs that take one file in place of their own list.
pub(super) const BUNDLE_FILE: &str = "ca-bundle.pem";
pub(super) const OWN_FILE: &str = "authority.pem";

/// A PKCS #8 document for a P-256 key, up to the 32 bytes of the key itself.
const P256_KEY_PREFIX: &[u8] = b"\x30\x41\x02\x01\x00\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
    \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x04\x27\x30\x25\x02\x01\x01\x04\x20";

/// Its key comes from the deployment's secret, so every node has the same one and none stores it.
#[derive(Clone)]
pub struct Authority(Arc<CertifiedIssuer<'static, KeyPair>>);

impl Authority {
    pub fn new(secret: &SecretKey) -> Self {
        let key = [P256_KEY_PREFIX, &secret.derive("tollgate sandbox proxy authority")].concat();
        let key = KeyPair::try_from(key).expect("all but one in 2^32 values is a P-256 key");
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Tollgate sandbox proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self(CertifiedIssuer::self_signed(params, key).expect("these parameters are valid").into())
    }

    /// Writes the certificates that a sandbox should trust into an existing folder. It blocks.
    pub fn write_trust(&self, folder: &Path) -> io::Result<()> {
        let own = pem(self.0.der());
        let bundle =
            rustls_native_certs::load_native_certs().certs.iter().map(pem).collect::<String>()
                + &own;
        for (name, text) in [(OWN_FILE, own), (BUNDLE_FILE, bundle)] {
            fs::write(folder.join(name), text)?;
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o644))?;
        }
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755))
    }

    /// The server's side of TLS, under a certificate for `host`.
    pub(super) fn acceptor(&self, host: &str) -> io::Result<TlsAcceptor> {
        let certify = || {
            let mut params = CertificateParams::new([host.trim_matches(['[', ']']).to_owned()])?;
            params
                .distinguished_name
                .push(DnType::CommonName, "Through the Tollgate sandbox proxy");
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            // Python checks strictly, and wants this.
            params.use_authority_key_identifier_extension = true;
            let key = KeyPair::generate()?;
            params.signed_by(&key, &self.0).map(|certificate| (certificate, key))
        };
        let (certificate, key) = certify().map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![certificate.into()], key)
            })
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    let lines: Vec<_> = certificate.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}
