//! The options that all `ops` commands share, and the choice among them.

use super::{
    accept_loss::AcceptLossArgs,
    answer::AnswerArgs,
    client::AdminClient,
    correct::{AmendArgs, EraseArgs, ReopenArgs},
    find::FindArgs,
    list::ListArgs,
    queue::{CancelArgs, RedeliverArgs},
    resolve::ResolveArgs,
    show::ShowArgs,
};
use crate::{cli::failure::Failure, server::block_on};

const EXAMPLES: &str = "\
Examples:
  export ONCEGATE_ADMIN_TOKEN=...
  oncegate ops list
  oncegate ops find ord_7777
  oncegate ops show 3f2a9c41d07b4e6a8c15b9e2f4a7d803
  oncegate ops list --route pay --ids | oncegate ops resolve - --as not_run --note 'None is in the ledger'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Ops {
    #[command(subcommand)]
    command: OpsCommand,

    /// The admin listener of any gateway on the store
    #[arg(long, global = true, help_heading = "Common options", value_name = "URL")]
    #[arg(env = "ONCEGATE_ADMIN_URL", default_value = "http://127.0.0.1:9090")]
    admin: String,

    /// Its token. The variable keeps it out of the process list [default: the one in the state directory]
    #[arg(long, global = true, help_heading = "Common options", allow_hyphen_values = true)]
    #[arg(env = "ONCEGATE_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Print JSON
    #[arg(long, global = true, help_heading = "Common options")]
    json: bool,
}

#[derive(clap::Subcommand)]
enum OpsCommand {
    /// List the unknown operations, or the queued or undelivered ones, oldest first
    List(ListArgs),
    /// Find operations in any state by key, label, path or id
    Find(FindArgs),
    /// Show one operation and its history
    Show(ShowArgs),
    /// Show a completed operation's stored answer
    Answer(AnswerArgs),
    /// Settle unknown operations, once you know whether they ran
    Resolve(ResolveArgs),
    /// Queue undelivered requests again
    Redeliver(RedeliverArgs),
    /// Cancel queued or undelivered requests
    Cancel(CancelArgs),
    /// Give a completed operation another answer
    Amend(AmendArgs),
    /// Let completed operations run again
    Reopen(ReopenArgs),
    /// Remove the answer, key, path, labels and notes of settled operations
    Erase(EraseArgs),
    /// Accept that the store has lost records, which ends a hold
    AcceptLoss(AcceptLossArgs),
}

impl Ops {
    pub fn run(self) -> Result<(), Failure> {
        let client = AdminClient::new(&self.admin, self.token.as_deref()).map_err(Failure::flag)?;
        let mut outcome = Ok(());
        block_on(async {
            outcome = self.command.run(&client, self.json).await;
            Ok(())
        })?;
        outcome
    }
}

impl OpsCommand {
    async fn run(self, client: &AdminClient, json: bool) -> Result<(), Failure> {
        match self {
            OpsCommand::List(list) => list.run(client, json).await,
            OpsCommand::Find(find) => find.run(client, json).await,
            OpsCommand::Show(show) => show.run(client, json).await,
            OpsCommand::Answer(answer) => answer.run(client, json).await,
            OpsCommand::Resolve(resolve) => resolve.run(client, json).await,
            OpsCommand::Redeliver(redeliver) => redeliver.run(client, json).await,
            OpsCommand::Cancel(cancel) => cancel.run(client, json).await,
            OpsCommand::Amend(amend) => amend.run(client, json).await,
            OpsCommand::Reopen(reopen) => reopen.run(client, json).await,
            OpsCommand::Erase(erase) => erase.run(client, json).await,
            OpsCommand::AcceptLoss(accept) => accept.run(client, json).await,
        }
    }
}
