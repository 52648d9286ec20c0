//! `oncegate ops resolve`.

use serde::Serialize;
use serde_json::json;

use super::{
    batch::{BatchAction, BatchTargets, OperationBatch},
    client::AdminClient,
    input,
    response::ResponseArgs,
};
use crate::cli::{failure::Failure, terminal};

const EXAMPLES: &str = "\
ID@ATTEMPTS, as `list --ids` prints it, is refused if the operation has run again since.
A bare ID means its latest attempt.

Examples:
  oncegate ops resolve - --as not_run --note 'None is in the ledger' < checked.txt
  oncegate ops resolve 3f2a9c41d07b4e6a8c15b9e2f4a7d803@1 --as completed --note 'Charge 912' \\
      --status 201 --header 'Content-Type: application/json' --body '{\"charge\":912}'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ResolveArgs {
    #[command(flatten)]
    targets: BatchTargets,

    /// What you found
    #[arg(long = "as", value_name = "VERDICT")]
    verdict: VerdictArg,

    /// How you know. It stays in each operation's history
    #[arg(long, value_name = "TEXT", value_parser = input::note)]
    note: String,

    /// Take `not_run` even for a request that may still be on its way
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    #[command(next_help_heading = "The response that retries get, with --as completed (else 410 answer_unavailable)")]
    response: ResponseArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
enum VerdictArg {
    /// It took effect, and is never sent again
    Completed,
    /// It did not take effect and no longer can, so the client's next retry runs it, or else its queue
    #[value(alias = "not-run")]
    NotRun,
}

impl ResolveArgs {
    pub async fn run(self, client: &AdminClient, json: bool) -> Result<(), Failure> {
        let is_not_run = self.verdict == VerdictArg::NotRun;
        if is_not_run && self.response.status.is_some() {
            return Err(Failure::flag(
                "an operation that did not run has no response: --status goes with --as completed",
            ));
        }
        let response = self.response.to_json().map_err(Failure::flag)?;
        let action = BatchAction { call: "resolve", done: "resolved", not_done: "unresolved", concurrency: 8 };
        let references = self.targets.read(&action)?;
        if references.len() > 1 && response["body"].as_str().is_some_and(|body| !body.is_empty()) {
            terminal::remark(&format!("Warning: all {} operations get the same body.", references.len()));
        }
        let body = json!({"as": self.verdict, "note": self.note, "response": response});
        let batch = OperationBatch { action, references, body, refuses_in_transit: is_not_run && !self.force };
        let verdict = if is_not_run { "not run" } else { "completed" };
        batch.run(client, json, |some| format!("Resolved {some} as {verdict}.")).await
    }
}
