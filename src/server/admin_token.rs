//! The admin API's token.

use std::{fs, io};

use super::StateDir;
use crate::config::Settings;

/// In the state directory.
pub const TOKEN_FILE: &str = "admin-token";

/// The one in the settings, or else the one in the state directory, which is made if it is not there. `None` where only
/// named operators have tokens.
pub fn admin_token(settings: &Settings) -> Result<Option<String>, String> {
    if !settings.admin.needs_random_token() {
        return Ok(settings.admin.token.as_deref().map(Into::into));
    }
    let dir = StateDir::open(settings).map_err(|cause| format!("admin.token is not set, and state_dir: {cause}"))?;
    let file = dir.0.join(TOKEN_FILE);
    let kept = || {
        if !file.exists() {
            let mut random = [0; 24];
            getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
            dir.create(TOKEN_FILE, format!("{}\n", hex::encode(random)).as_bytes())?;
        }
        let token = fs::read_to_string(&file)?.trim().to_owned();
        if token.is_empty() { Err(io::Error::other("it is empty; delete it")) } else { Ok(token) }
    };
    let token = kept().map_err(|error| format!("cannot keep an admin token in {}: {error}", file.display()))?;
    tracing::info!(file = %file.display(), "admin.token is not set, so the token is in this file");
    Ok(Some(token))
}
