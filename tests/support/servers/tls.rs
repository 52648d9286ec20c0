//! The server's side of TLS, for backends that a test writes itself.

use std::{net::TcpStream, sync::Arc};

use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::Certificates;

pub struct TlsServer(Arc<ServerConfig>);

impl TlsServer {
    pub fn new(own: &Certificates) -> TlsServer {
        TlsServer::with(own, None, rustls::ALL_VERSIONS)
    }

    /// With `clients`, it wants a certificate from their authority. Its own key need not match its certificate.
    pub fn with(
        own: &Certificates,
        clients: Option<&Certificates>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> TlsServer {
        let provider = Arc::new(default_provider());
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(&clients.ca_file).unwrap()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_file(&own.key).unwrap()).unwrap();
        let key = CertifiedKey::new(vec![CertificateDer::from_pem_file(&own.cert).unwrap()], key);
        let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(versions).unwrap();
        let config =
            builder.with_client_cert_verifier(verifier).with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        TlsServer(Arc::new(config))
    }

    /// Dropping the stream sends no `close_notify`.
    pub fn accept(&self, socket: TcpStream) -> StreamOwned<ServerConnection, TcpStream> {
        StreamOwned::new(ServerConnection::new(self.0.clone()).unwrap(), socket)
    }
}
