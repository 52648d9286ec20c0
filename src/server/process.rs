//! Starts a gateway with its two listeners and its background work.

use std::{net::SocketAddr, sync::Arc};

use tokio::sync::watch;

use super::{
    StateDir,
    admin_token::admin_token,
    beat_file::BeatFile,
    connection::Handler,
    descriptors,
    listener::{self, Listener},
};
use crate::{
    admin::Admin,
    config::{Config, Settings},
    gateway::Gateway,
    ledger::Ledger,
    recovery, store,
    telemetry::{metric, or_exit},
    upstream::Tcp,
};

/// Apart from the clients' own, so that a crowd of them never locks an operator out.
const MAX_ADMIN_CONNECTIONS: usize = 256;

pub struct Server {
    pub(super) gateway: Arc<Gateway>,
    pub(super) admin: Arc<Admin>,
    pub(super) clients: Listener,
    pub(super) operators: Listener,
    pub(super) beat_file: Option<Arc<BeatFile>>,
}

impl Server {
    /// The store may be down: it is connected to when first used.
    pub fn start(config: Config) -> Result<Server, String> {
        log_warnings(&config);
        let settings = &config.settings;
        let descriptors = descriptors::share(settings.limits.max_connections);
        let clients = listener::bind(*settings.listen, settings.reuse_port, "--listen")?;
        let operators = listener::bind(*settings.admin.listen, settings.reuse_port, "--admin")?;
        let metrics = metric::install().map_err(|error| format!("cannot set up metrics: {error}"))?;
        let token = admin_token(settings)?;

        let ledger = Ledger::new(store::open(&settings.store), store::open_cache(&settings.store), &settings.store);
        let beat_file = open_state(&config, &ledger)?;
        let gateway = Gateway::new(config, ledger, Arc::new(Tcp::new(descriptors.for_backends)));
        let (counts, latest_counts) = watch::channel(None);
        let admin = Admin::new(gateway.clone(), metrics, latest_counts, token);
        tokio::spawn(recovery::run(gateway.clone(), counts));
        tokio::spawn(or_exit("store health", admin.clone().watch()));
        Ok(Server {
            clients: Listener::start(clients, Handler::Clients(gateway.clone()), descriptors.for_clients),
            operators: Listener::start(
                operators,
                Handler::Operators(gateway.clone(), admin.clone()),
                MAX_ADMIN_CONNECTIONS,
            ),
            gateway,
            admin,
            beat_file,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.clients.address
    }

    pub(super) fn announce(&self) {
        let active = self.gateway.config();
        let Settings { store, tls, .. } = &active.settings;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            listen = %format_args!("{}://{}", if tls.is_some() { "https" } else { "http" }, self.address()),
            console = %format_args!("http://{}", self.operators.address),
            store = store.url.to_string(),
            "serving"
        );
    }
}

pub(super) fn log_warnings(config: &Config) {
    for warning in &config.warnings {
        tracing::warn!(cause = warning.to_string(), "a setting may be wrong");
    }
}

/// `None` for a gateway that runs without a state directory.
fn open_state(config: &Config, ledger: &Arc<Ledger>) -> Result<Option<Arc<BeatFile>>, String> {
    let dir = match StateDir::open(&config.settings) {
        Ok(dir) => dir,
        Err(cause) => {
            tracing::warn!(
                cause,
                "there is no state directory, so a loss of records while no gateway runs will go unnoticed; set state_dir"
            );
            return Ok(None);
        }
    };
    dir.list_default_stores(config)?;
    let file = BeatFile::open(dir, &config.settings.store, ledger.clone());
    tokio::spawn(or_exit("state directory", file.clone().keep_saving()));
    Ok(Some(file))
}
