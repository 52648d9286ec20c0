//! The state directory. Several gateways may share it, so a file in it is only ever replaced whole.

use std::{
    fs::{DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use tempfile::NamedTempFile;

use crate::config::{Config, DEFAULT_STORES, Settings};

#[derive(Clone)]
pub struct StateDir(pub(super) PathBuf);

impl StateDir {
    /// Fails for a gateway that needs the directory, and cannot write to it.
    pub fn require(config: &Config) -> Result<(), String> {
        let needs = [
            config.default_stores.is_some().then_some("`store.url`"),
            config.settings.admin.needs_random_token().then_some("`admin.token`"),
        ];
        let needs = Vec::from_iter(needs.into_iter().flatten()).join(" and ");
        match StateDir::open(&config.settings) {
            Err(cause) if !needs.is_empty() => Err(format!(
                "state_dir: {cause}; set it to a directory that the gateway can write, or else set {needs}"
            )),
            _ => Ok(()),
        }
    }

    /// Creates it, if it is not there.
    pub(super) fn open(settings: &Settings) -> Result<StateDir, String> {
        let dir = StateDir(settings.state_dir.clone().ok_or("the user has no home directory")?);
        let writable =
            DirBuilder::new().recursive(true).mode(0o700).create(&dir.0).and_then(|()| dir.draft("trial", b""));
        writable.map_err(|error| format!("cannot write to {}: {error}", dir.0.display()))?;
        Ok(dir)
    }

    /// So that the store is found from any directory, and serves no other backend.
    pub(super) fn list_default_stores(&self, config: &Config) -> Result<(), String> {
        let Some(list) = &config.default_stores else { return Ok(()) };
        let (file, text) = (self.0.join(DEFAULT_STORES), serde_json::to_vec_pretty(list).map_err(|it| it.to_string())?);
        // A gateway whose disk is full must still start, to serve replays.
        if std::fs::read(&file).is_ok_and(|listed| listed == text) {
            return Ok(());
        }
        self.replace(DEFAULT_STORES, &text).map_err(|error| format!("cannot write {}: {error}", file.display()))
    }

    pub(super) fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.draft(name, contents)?.persist(self.0.join(name))?;
        File::open(&self.0)?.sync_all()
    }

    /// Leaves a file that is there already as it is.
    pub(super) fn create(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        match self.draft(name, contents)?.persist_noclobber(self.0.join(name)) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
            _ => File::open(&self.0)?.sync_all(),
        }
    }

    /// Only its owner can read it.
    fn draft(&self, name: &str, contents: &[u8]) -> io::Result<NamedTempFile> {
        let mut file = tempfile::Builder::new().prefix(&format!("{name}.")).tempfile_in(&self.0)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        Ok(file)
    }
}
