//! The HTTP client for the gateway's own calls: signing keys, `auth`, events, probes and their tokens.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Connector, Pool, Upstream, dial::Dialer};
use crate::config::Origin;

/// It lasts as long as one version of the settings, so a reload brings new trust to every caller.
pub struct HttpClient {
    upstreams: Vec<Arc<Upstream>>,
    dialer: Dialer,
    /// Only the settings can name an origin, so they bound this.
    pools: Mutex<HashMap<Origin, Arc<Pool>>>,
}

impl HttpClient {
    pub fn new(upstreams: impl Iterator<Item = Arc<Upstream>>, connector: Arc<dyn Connector>) -> HttpClient {
        let mut upstreams = Vec::from_iter(upstreams);
        // Where several have the same server, one that says how to trust it comes first.
        upstreams.sort_by_key(|upstream| (upstream.settings.ca_file.is_none(), upstream.settings.tls.is_none()));
        HttpClient { upstreams, dialer: Dialer::new(connector), pools: Mutex::default() }
    }

    /// An upstream's server is reached with that upstream's `ca_file`, client certificate and timeouts.
    pub fn pool_for(&self, origin: &Origin) -> Arc<Pool> {
        let open = || match self.upstreams.iter().find(|upstream| upstream.settings.has_server(origin)) {
            Some(upstream) => Pool::for_upstream(&upstream.settings, &upstream.dialer, origin, None),
            None => Pool::for_own_calls(&self.dialer, origin),
        };
        self.pools.lock().entry(origin.clone()).or_insert_with(open).clone()
    }
}
