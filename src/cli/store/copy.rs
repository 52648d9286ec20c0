//! `oncegate store copy`.

use std::{fs, os::unix::fs::MetadataExt};

use super::{TIMEOUT, progress::CopyProgress};
use crate::{
    cli::{failure::Failure, terminal::remark},
    config::{Config, Source, StoreSettings, StoreUrl},
    ledger::{Copier, CopyError},
    server::block_on,
    store,
};

const EXAMPLES: &str = "\
Examples:
  oncegate store copy --from sqlite:oncegate.db --to redis://127.0.0.1:6379
  ONCEGATE_COPY_TO=\"postgres://oncegate:$PASSWORD@db/payments\" oncegate store copy --from redis://127.0.0.1:6379";

// The values stay text here, since clap repeats one that it cannot parse, and a URL may hold a password.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CopyArgs {
    /// The store to read, as in store.url. The variable keeps a password out of the process list
    #[arg(long, value_name = "URL", env = "ONCEGATE_COPY_FROM", hide_env_values = true)]
    from: String,

    /// The store to write
    #[arg(long, value_name = "URL", env = "ONCEGATE_COPY_TO", hide_env_values = true)]
    to: String,

    /// The source's store.prefix [default: idempotency:]
    #[arg(long, value_name = "TEXT")]
    from_prefix: Option<String>,

    /// The target's store.prefix [default: idempotency:]
    #[arg(long, value_name = "TEXT")]
    to_prefix: Option<String>,

    /// A PEM file with the authority that signed the source's certificate
    #[arg(long, value_name = "FILE")]
    from_ca_file: Option<String>,

    /// The same for the target
    #[arg(long, value_name = "FILE")]
    to_ca_file: Option<String>,

    /// store.encryption_keys, separated by commas. They only serve to compare a record that both stores have
    #[arg(long, value_name = "KEYS", env = "ONCEGATE_COPY_KEYS", hide_env_values = true)]
    encryption_keys: Option<String>,
    #[arg(hide = true)]
    stray: Vec<String>,
}

impl CopyArgs {
    pub fn run(self) -> Result<(), Failure> {
        if !self.stray.is_empty() {
            return Err(Failure::Flags("a value has no flag before it; the stores go after --from and --to".into()));
        }
        let source = settings("--from", self.from, self.from_prefix, self.from_ca_file)?;
        let mut target = settings("--to", self.to, self.to_prefix, self.to_ca_file)?;
        let keys = self.encryption_keys.iter().flat_map(|keys| keys.split(',')).map(|key| key.trim().parse());
        target.encryption_keys =
            keys.collect::<Result<_, _>>().map_err(|cause| Failure::Flags(format!("--encryption-keys: {cause}")))?;
        check_files(&source.url, &target.url)?;
        Ok(block_on(copy(&source, &target))?)
    }
}

/// Reads one side's flags as a gateway reads its settings, so that both accept the same.
fn settings(
    flag: &str,
    url: String,
    prefix: Option<String>,
    ca_file: Option<String>,
) -> Result<StoreSettings, Failure> {
    let values = [
        ("store.url", Some(url)),
        ("store.prefix", prefix),
        ("store.ca_file", ca_file),
        ("store.timeout", Some(TIMEOUT.into())),
        // The settings must name a backend. Nothing connects to it.
        ("upstreams.default.url", Some("http://unused.invalid".into())),
    ];
    let overrides = values.into_iter().filter_map(|(setting, value)| Some((setting, value?))).collect();
    let in_flags = |text: String| {
        let names = [("store.url:", ":"), ("store.prefix:", "-prefix:"), ("store.ca_file:", "-ca-file:")];
        names.iter().fold(text, |text, (setting, ending)| text.replace(setting, &format!("{flag}{ending}")))
    };
    let Config { settings, warnings, .. } =
        Source { file: None, overrides }.load().map_err(|errors| Failure::Flags(in_flags(errors.to_string())))?;
    warnings.iter().for_each(|warning| remark(&format!("oncegate: warning: {}", in_flags(warning.to_string()))));
    Ok(settings.store)
}

/// Opening a SQLite file creates it, and opening one under two names can damage it. So this comes before either.
fn check_files(source: &StoreUrl, target: &StoreUrl) -> Result<(), String> {
    let StoreUrl::Sqlite(source) = source else { return Ok(()) };
    let file = fs::metadata(source).map_err(|error| format!("cannot read the source {}: {error}", source.display()))?;
    match target {
        StoreUrl::Sqlite(target)
            if fs::metadata(target).is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino())) =>
        {
            Err(CopyError::SameStore.to_string())
        }
        _ => Ok(()),
    }
}

async fn copy(source: &StoreSettings, target: &StoreSettings) -> Result<(), String> {
    remark(&format!("Copying from {} to {}", source.url, target.url));
    let copier = Copier::new([source, target].map(|settings| (store::open(settings), settings)));
    for warning in copier.check().await.map_err(|error| format!("nothing was copied: {error}"))? {
        remark(&format!("oncegate: warning: the target: {warning}"));
    }
    let mut progress = CopyProgress::start();
    let copied = copier.run(|chunk| progress.add(chunk)).await;
    progress.finish(copied)
}
