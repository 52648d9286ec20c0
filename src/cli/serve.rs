//! `oncegate serve` and `oncegate check`.

use std::path::PathBuf;

use super::{
    failure::Failure,
    terminal::{counted, print, remark},
};
use crate::{
    config::{Config, ConfigError, Source, StoreUrl},
    server::{self, block_on},
    telemetry::log,
};

const EXAMPLES: &str = "\
Examples:
  oncegate serve --upstream http://127.0.0.1:3000
  oncegate serve --upstream http://127.0.0.1:3000 --listen 0.0.0.0:8080 --store redis://127.0.0.1:6379
  oncegate serve --config oncegate.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// A settings file. Flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The backend, such as http://127.0.0.1:3000
    #[arg(long, value_name = "URL", required_unless_present = "config")]
    upstream: Option<String>,

    /// Where clients connect [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// Where records are kept: sqlite:PATH, or a redis://, postgres:// or mysql:// URL [default: oncegate.db in the
    /// state directory]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Where health checks, metrics, the admin API and the console are served [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  oncegate check --config oncegate.yaml")]
pub struct Check {
    /// The settings file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl Serve {
    pub(super) fn run(self) -> Result<(), Failure> {
        let flags = [
            ("upstreams.default.url", self.upstream),
            ("listen", self.listen),
            ("store.url", self.store.map(from_working_folder)),
            ("admin.listen", self.admin),
        ];
        let overrides = flags.into_iter().filter_map(|(setting, flag)| Some((setting, flag?))).collect();
        let source = Source { file: self.config, overrides };
        let config = source.load()?;

        server::StateDir::require(&config).map_err(Failure::flag)?;
        log::start(&config.settings.log).map_err(|error| format!("cannot start the log: {error}"))?;
        let served = block_on(server::serve(source, config)).inspect_err(|cause| tracing::error!(cause, "stopped"));
        log::flush();
        served.map_err(|_| Failure::Logged)
    }
}

impl Check {
    pub(super) fn run(self) -> Result<(), Failure> {
        let Config { settings, warnings, .. } =
            Source { file: Some(self.config.clone()), ..Source::default() }.load()?;
        warnings
            .iter()
            .map(ConfigError::to_string)
            .for_each(|warning| remark(&format!("oncegate: warning: {warning}")));
        let (routes, upstreams) =
            (counted(settings.routes.len(), "route"), counted(settings.upstreams.len(), "upstream"));
        Ok(print([format!("{} is valid: {routes}, {upstreams}, {}", self.config.display(), settings.store.url)])?)
    }
}

/// A path in the settings is relative to their file, but one in a flag is relative to where it was typed.
fn from_working_folder(store: String) -> String {
    let Ok(StoreUrl::Sqlite(path)) = store.parse() else { return store };
    std::path::absolute(path).map_or(store, |path| format!("sqlite:{}", path.display()))
}
