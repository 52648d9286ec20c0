//! Reads a list from the admin API, page by page.

use std::{
    collections::{BTreeSet, HashSet},
    num::NonZeroUsize,
};

use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::Value;

use super::client::{AdminCallError, AdminClient};
use crate::{cli::terminal, content::ESCAPED};

const PAGE: usize = 500;

#[derive(Deserialize)]
pub struct OperationPage {
    operations: Vec<Value>,
    pub next: Option<String>,
    /// Only a read of the whole store has these two counts.
    #[serde(default)]
    pub scanned: usize,
    #[serde(default)]
    pub unreadable: usize,
    /// Only a list has these.
    #[serde(default)]
    unreadable_ids: Vec<String>,
}

/// What the pages so far have held, with each operation once.
pub struct OperationCollector {
    pub operations: Vec<Value>,
    seen: HashSet<String>,
    unreadable: BTreeSet<String>,
    limit: NonZeroUsize,
}

impl OperationCollector {
    pub fn new(limit: NonZeroUsize) -> OperationCollector {
        OperationCollector { operations: Vec::new(), seen: HashSet::new(), unreadable: BTreeSet::new(), limit }
    }

    pub fn is_full(&self) -> bool {
        self.operations.len() >= self.limit.get()
    }

    /// Takes the operations of one page, and gives the rest of it. `query` is made of [`parameter`]s.
    pub async fn read_page(
        &mut self,
        client: &AdminClient,
        query: &str,
        cursor: Option<&str>,
    ) -> Result<OperationPage, AdminCallError> {
        let limit = PAGE.min(self.limit.get() - self.operations.len());
        let cursor = cursor.map(|cursor| parameter("cursor", cursor)).unwrap_or_default();
        let mut page: OperationPage = client.get(&format!("operations?limit={limit}{query}{cursor}")).await?;
        // An operation moves to the end of an index when it changes, and a scan may give one twice.
        let unseen = page.operations.drain(..).filter(|operation| self.seen.insert(operation["id"].to_string()));
        self.operations.extend(unseen);
        self.unreadable.extend(page.unreadable_ids.drain(..));
        Ok(page)
    }

    pub fn remark_on_unreadable(&self) {
        if !self.unreadable.is_empty() {
            terminal::remark(&format!(
                "Warning: {} could not be read. The cause is damage, or a key that is missing from this gateway's \
                 `store.encryption_keys`:",
                terminal::counted(self.unreadable.len(), "operation")
            ));
            self.unreadable.iter().for_each(|id| terminal::remark(&format!("  {id}")));
        }
    }

    pub fn remark_on_limit(&self) {
        terminal::remark(&format!("The list stops at --limit {}, and there may be more.", self.limit));
    }
}

pub fn parameter(name: &str, value: &str) -> String {
    format!("&{name}={}", utf8_percent_encode(value, ESCAPED))
}

/// A gateway's routes change, and its records outlive them, so a name that it lacks is no error.
pub async fn remark_on_route(client: &AdminClient, route: Option<&str>) {
    let Some(route) = route else { return };
    let overview: Value = client.get("overview").await.unwrap_or_default();
    if overview["routes"].as_array().is_some_and(|routes| routes.iter().all(|name| name != route)) {
        terminal::remark(&format!("Warning: this gateway has no route named `{route}`."));
    }
}
