//! Where the state directory is, and which file is the store where `store.url` is unset. Nothing is written here.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf, absolute},
};

use serde::{Deserialize, Serialize};

use super::{Settings, StoreUrl, file::Environment, section::Section};

/// The file in the state directory that lists the default stores.
pub const DEFAULT_STORES: &str = "default-stores.json";
const FILE_NAME: &str = "oncegate.db";

/// A SQLite file that serves where `store.url` is unset. There are several only if earlier releases left them.
#[derive(Serialize, Deserialize)]
pub struct DefaultStore {
    path: PathBuf,
    /// The servers that it was made for.
    backend: BTreeSet<String>,
}

/// A variable of this process. A service may have no `HOME`, although its user has a home.
pub(super) fn variable(name: &str) -> Option<String> {
    match name {
        "HOME" => std::env::home_dir()?.into_os_string().into_string().ok(),
        _ => std::env::var(name).ok(),
    }
}

/// The state directory of a gateway that has this process's environment, and no `state_dir`.
pub fn usual_state_dir() -> Option<PathBuf> {
    state_dir_in(&variable)
}

pub(super) fn state_dir_in(environment: Environment) -> Option<PathBuf> {
    let path = |text: &str| Some(PathBuf::from(text)).filter(|path| path.is_absolute());
    // systemd lists all of a unit's state directories.
    let of_systemd = environment("STATE_DIRECTORY").and_then(|list| path(list.split(':').next()?));
    let of_user = || {
        let usual = || Some(path(&environment("HOME")?)?.join(".local/state"));
        environment("XDG_STATE_HOME").and_then(|text| path(&text)).or_else(usual)
    };
    of_systemd.or_else(|| Some(of_user()?.join("oncegate")))
}

/// Sets `store.url`, and gives the list of default stores as it is to be once the gateway has started. Releases kept the
/// file in `folder`.
pub(super) fn choose_default_store(settings: &mut Settings, top: &Section, folder: &Path) -> Vec<DefaultStore> {
    let top = top.depending_on(&["listen", "state_dir", "upstreams"]);
    let origins = settings.upstreams.values().flat_map(|upstream| upstream.origins());
    let backend = origins.map(|origin| format!("{}:{}", origin.host.to_lowercase(), origin.port)).collect();
    let state_dir = settings.state_dir.as_deref().unwrap_or(folder);
    let chosen = read_list(state_dir).and_then(|list| choose(list, backend, state_dir, folder));
    let Some((path, list)) = top.ok("store.url", chosen) else { return Vec::new() };

    let cause = format!(
        "is required where `listen` is not a loopback address, since gateways on other machines would not share the \
         default file. Give `store.url` or --store a store that they can share, or on a single machine {}",
        as_url(&path)
    );
    top.require(settings.listen.ip().to_canonical().is_loopback(), "store.url", &cause);
    settings.store.url = StoreUrl::Sqlite(path);
    list
}

/// A directory that cannot be read cannot be written either, which `serve` reports.
fn read_list(state_dir: &Path) -> Result<Vec<DefaultStore>, String> {
    let file = state_dir.join(DEFAULT_STORES);
    let damaged = |error| format!("is required, since {} is damaged and names no default: {error}", file.display());
    fs::read(&file).map_or(Ok(Vec::new()), |bytes| serde_json::from_slice(&bytes).map_err(damaged))
}

fn choose(
    mut list: Vec<DefaultStore>,
    backend: BTreeSet<String>,
    state_dir: &Path,
    folder: &Path,
) -> Result<(PathBuf, Vec<DefaultStore>), String> {
    let is_ours = |store: &DefaultStore| !store.backend.is_disjoint(&backend);
    // Ours stays even if its file has gone, so that the loss is noticed.
    list.retain(|store| is_ours(store) || store.path.exists());
    let left_here = folder.join(FILE_NAME).canonicalize().ok();
    let is_here = |store: &&DefaultStore| left_here.is_some() && store.path.canonicalize().ok() == left_here;

    let listed = match (list.iter().find(is_here), &left_here, list.iter().find(|store| is_ours(store))) {
        (Some(here), ..) => Some(here),
        (None, Some(here), Some(ours)) => {
            return Err(format!(
                "is required, since two default files may hold this backend's records. Name {} or {}, after `oncegate \
                 store copy` from the other",
                as_url(&ours.path),
                as_url(here)
            ));
        }
        (None, Some(_), None) => None,
        (None, None, ours) => ours.or(list.first()),
    };
    match listed {
        Some(store) if is_ours(store) => Ok((store.path.clone(), list)),
        Some(other) => Err(format!(
            "is required, since the default file was made for the backend at {}. If this is the same backend, give \
             `store.url` or --store {}, and otherwise a store of its own, such as `sqlite:other.db`",
            Vec::from_iter(other.backend.iter().map(String::as_str)).join(", "),
            as_url(&other.path)
        )),
        None => {
            let path = left_here.unwrap_or_else(|| state_dir.join(FILE_NAME));
            let path = absolute(&path).unwrap_or(path);
            list.push(DefaultStore { path: path.clone(), backend });
            Ok((path, list))
        }
    }
}

fn as_url(path: &Path) -> String {
    format!("`sqlite:{}`", path.display())
}
