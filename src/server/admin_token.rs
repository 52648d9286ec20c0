//! The admin API's token.

use crate::{config::Settings, telemetry::log};

/// The one in the settings, or else a random one, which only the log can tell the operator. `None` where only named
/// operators have tokens.
pub fn admin_token(settings: &Settings) -> Result<Option<String>, String> {
    if !settings.admin.needs_random_token() {
        return Ok(settings.admin.token.as_deref().map(Into::into));
    }
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| format!("cannot make an admin token: {error}"))?;
    let token = hex::encode(random);
    tracing::info!(target: log::ALWAYS, %token, "admin.token is not set, so this one holds until the gateway stops");
    Ok(Some(token))
}
