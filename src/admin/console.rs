//! The console's files, compiled into the binary. They hold no data, so they need no token.

use super::response::{self, AdminResponse};

/// Plain words for each reason and event. The console and the command line share them, and so never disagree.
pub const WORDS: &str = include_str!("console/words.json");

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

pub fn page() -> AdminResponse {
    response::of_type("text/html; charset=utf-8", include_str!("console/index.html"))
}

pub fn file(name: &str) -> Option<AdminResponse> {
    let (media_type, content) = match name {
        "icon.svg" => ("image/svg+xml", include_str!("console/icon.svg")),
        "words.json" => ("application/json", WORDS),
        "base.css" => (STYLE, include_str!("console/base.css")),
        "page.css" => (STYLE, include_str!("console/page.css")),
        "papaparse.min.js" => (SCRIPT, include_str!("console/vendor/papaparse/papaparse.min.js")),
        "papaparse-licence.txt" => ("text/plain; charset=utf-8", include_str!("console/vendor/papaparse/LICENSE")),
        "actions.js" => (SCRIPT, include_str!("console/actions.js")),
        "address.js" => (SCRIPT, include_str!("console/address.js")),
        "answer.js" => (SCRIPT, include_str!("console/answer.js")),
        "api.js" => (SCRIPT, include_str!("console/api.js")),
        "batch.js" => (SCRIPT, include_str!("console/batch.js")),
        "change.js" => (SCRIPT, include_str!("console/change.js")),
        "chart.js" => (SCRIPT, include_str!("console/chart.js")),
        "correct.js" => (SCRIPT, include_str!("console/correct.js")),
        "detail.js" => (SCRIPT, include_str!("console/detail.js")),
        "dom.js" => (SCRIPT, include_str!("console/dom.js")),
        "download.js" => (SCRIPT, include_str!("console/download.js")),
        "filters.js" => (SCRIPT, include_str!("console/filters.js")),
        "format.js" => (SCRIPT, include_str!("console/format.js")),
        "groups.js" => (SCRIPT, include_str!("console/groups.js")),
        "health.js" => (SCRIPT, include_str!("console/health.js")),
        "list.js" => (SCRIPT, include_str!("console/list.js")),
        "loss.js" => (SCRIPT, include_str!("console/loss.js")),
        "main.js" => (SCRIPT, include_str!("console/main.js")),
        "matching.js" => (SCRIPT, include_str!("console/matching.js")),
        "note.js" => (SCRIPT, include_str!("console/note.js")),
        "overview.js" => (SCRIPT, include_str!("console/overview.js")),
        "pasted.js" => (SCRIPT, include_str!("console/pasted.js")),
        "preview.js" => (SCRIPT, include_str!("console/preview.js")),
        "queues.js" => (SCRIPT, include_str!("console/queues.js")),
        "requests.js" => (SCRIPT, include_str!("console/requests.js")),
        "resolve.js" => (SCRIPT, include_str!("console/resolve.js")),
        "response.js" => (SCRIPT, include_str!("console/response.js")),
        "rest.js" => (SCRIPT, include_str!("console/rest.js")),
        "rows.js" => (SCRIPT, include_str!("console/rows.js")),
        "search.js" => (SCRIPT, include_str!("console/search.js")),
        "selection.js" => (SCRIPT, include_str!("console/selection.js")),
        "summary.js" => (SCRIPT, include_str!("console/summary.js")),
        "table.js" => (SCRIPT, include_str!("console/table.js")),
        _ => return None,
    };
    Some(response::of_type(media_type, content))
}
