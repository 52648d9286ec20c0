//! Certificates and keys, turned into rustls settings.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{section::Section, values::File};

pub(super) const HAS_VERSIONS: &str = "the built-in provider supports the default TLS versions";

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A PEM file with the certificate chain.
    pub cert: File,
    /// A PEM file with the private key.
    pub key: File,
}

pub(super) fn load_ca_file(file: &mut Option<File>, uses_tls: bool, section: &Section, folder: &Path) {
    match file {
        Some(file) if uses_tls => _ = section.ok("ca_file", file.load(folder).and_then(certificates)),
        Some(_) => section.error("ca_file", "is set, but the URL does not use TLS"),
        None => {}
    }
}

pub(super) fn load_server_tls(files: &mut Tls, section: &Section, folder: &Path) -> Option<Arc<ServerConfig>> {
    let chain = section.ok("cert", files.cert.load(folder).and_then(certificates));
    let key = section.ok("key", files.key.load(folder));
    section.ok("key", server_tls(chain?, key?))
}

pub(super) fn load_client_certificate(files: &mut Option<Tls>, uses_tls: bool, section: &Section, folder: &Path) {
    match files {
        Some(files) if uses_tls => _ = load_server_tls(files, &section.child("tls"), folder),
        Some(_) => section.error("tls", "is set, but the URL does not use TLS"),
        None => {}
    }
}

pub(super) fn certificates(file: &File) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&file.bytes).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or(format!("{:?} holds no PEM certificate", file.path))
}

fn server_tls(chain: Vec<CertificateDer<'static>>, key: &File) -> Result<Arc<ServerConfig>, String> {
    let private_key =
        PrivateKeyDer::from_pem_slice(&key.bytes).map_err(|_| format!("{:?} holds no PEM private key", key.path))?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .expect(HAS_VERSIONS)
        .with_no_client_auth()
        .with_single_cert(chain, private_key)
        .map_err(|error| format!("{:?} cannot be used with the certificate: {error}", key.path))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}

/// Trusts `authority` alone, or else what the system trusts.
pub fn client_tls(authority: Option<&File>, _certificate: Option<&Tls>) -> Arc<ClientConfig> {
    static SYSTEM: LazyLock<Arc<ClientConfig>> =
        LazyLock::new(|| trusting(rustls_native_certs::load_native_certs().certs));

    authority.map_or_else(|| SYSTEM.clone(), |file| trusting(certificates(file).unwrap_or_default()))
}

fn trusting(authorities: Vec<CertificateDer>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    Arc::new(builder.expect(HAS_VERSIONS).with_root_certificates(roots).with_no_client_auth())
}
