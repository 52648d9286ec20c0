//! Keeps a store's last beats in the state directory, so that the next gateway to start there notices a loss too.
//!
//! Each store has a file, with a line for each beat. Gateways that share it replace one another's lines, since the
//! latest beats show the most.

use std::{fs, io::ErrorKind, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::StateDir;
use crate::{
    config::StoreSettings,
    ledger::{BEAT_INTERVAL, Beat, Ledger},
    operation::sha256,
    telemetry::Throttle,
};

const PREFIX: &str = "markers-";
/// Long after its beats have ceased to prove anything.
const DELETE_AFTER: Duration = Duration::from_hours(30 * 24);
/// For each of the last beat and its saving.
const STOP_WITHIN: Duration = Duration::from_secs(1);

pub struct BeatFile {
    dir: StateDir,
    name: String,
    ledger: Arc<Ledger>,
    /// Held while saving, so that older beats never replace newer ones.
    saving: Mutex<()>,
    failure_log: Throttle,
}

impl BeatFile {
    /// Hands the file's beats to the ledger, which must not have beaten yet.
    pub fn open(dir: StateDir, store: &StoreSettings, ledger: Arc<Ledger>) -> Arc<BeatFile> {
        let name = format!("{PREFIX}{}", hex::encode(&sha256(store.url.identity(&store.prefix).as_bytes())[..8]));
        let file = dir.0.join(&name);
        let parse = |text: String| text.lines().map(str::parse).collect::<Result<Vec<Beat>, ()>>();
        match fs::read_to_string(&file).map(parse) {
            Ok(Ok(beats)) => ledger.losses.inherit(beats),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            _ => tracing::warn!(
                file = %file.display(),
                "a file in the state directory cannot be read, so a loss of records before this start goes unnoticed"
            ),
        }
        delete_old_files(&dir, &name);
        Arc::new(BeatFile { dir, name, ledger, saving: Mutex::default(), failure_log: Throttle::default() })
    }

    /// Never ends.
    pub async fn keep_saving(self: Arc<Self>) {
        loop {
            self.ledger.losses.next_beat().await;
            self.save().await;
            // A cluster's shards beat at different moments.
            sleep(BEAT_INTERVAL / 2).await;
        }
    }

    /// Saves a beat that is later than all the gateway's other writes.
    pub async fn close(self: &Arc<Self>) {
        let losses = &self.ledger.losses;
        _ = timeout(STOP_WITHIN, join_all((0..losses.parts()).map(|part| losses.beat(part)))).await;
        _ = timeout(STOP_WITHIN, self.save()).await;
    }

    async fn save(self: &Arc<Self>) {
        let file = self.clone();
        _ = spawn_blocking(move || {
            let _saving = file.saving.lock();
            let lines: String = file.ledger.losses.beats().iter().map(|beat| beat.to_string() + "\n").collect();
            if !lines.is_empty()
                && let Err(error) = file.dir.replace(&file.name, lines.as_bytes())
                && file.failure_log.is_due()
            {
                tracing::warn!(
                    directory = %file.dir.0.display(),
                    cause = error.to_string(),
                    "the state directory cannot be written, so the next start may miss a loss of records"
                );
            }
        })
        .await;
    }
}

/// Those of stores that are no longer used, and drafts that a crash left behind.
fn delete_old_files(dir: &StateDir, own_name: &str) {
    for file in fs::read_dir(&dir.0).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|it| it.modified()).ok().and_then(|at| at.elapsed().ok());
        let is_other = file.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name != own_name);
        if is_other && age > Some(DELETE_AFTER) {
            _ = fs::remove_file(file.path());
        }
    }
}
