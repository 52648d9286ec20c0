//! Tells a service manager what became of a reload, since a signal has no reply.

use std::{env, fs, path::PathBuf};

/// Where `ONCEGATE_RELOAD_RESULT` names a file, writes the result to its first line and the reasons below.
/// `applied` has the settings that need a restart, or why nothing has changed.
pub async fn publish(applied: &Result<Vec<&str>, String>) {
    let Some(file) = env::var_os("ONCEGATE_RELOAD_RESULT").map(PathBuf::from) else { return };
    let text = match applied {
        Ok(kept) if kept.is_empty() => "applied\n".to_owned(),
        Ok(kept) => format!("applied in part\nthese settings need a restart: {}\n", kept.join(", ")),
        Err(causes) => format!("refused\n{}\n", causes.trim_end()),
    };
    // Renamed into place, so that whoever waits for it never reads half.
    let draft = file.with_added_extension("new");
    let written = tokio::task::spawn_blocking(move || fs::write(&draft, text).and_then(|()| fs::rename(draft, file)));
    if let Ok(Err(error)) = written.await {
        tracing::error!(cause = error.to_string(), "cannot write the file that ONCEGATE_RELOAD_RESULT names");
    }
}
