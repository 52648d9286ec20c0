//! `oncegate ops accept-loss`.

use serde_json::{Value, json};

use super::{client::AdminClient, input};
use crate::cli::{failure::Failure, terminal};

#[derive(clap::Args)]
pub struct AcceptLossArgs {
    /// Why it is safe to go on. It is stored with the loss
    #[arg(long, value_name = "TEXT", value_parser = input::note)]
    note: String,
}

impl AcceptLossArgs {
    pub async fn run(self, client: &AdminClient, as_json: bool) -> Result<(), Failure> {
        let loss: Value = client.post("store/accept-loss", &json!({"note": self.note})).await?;
        if as_json {
            return Ok(terminal::print_json(&loss)?);
        }
        let [noticed_at, accepted_at] = ["noticed_at", "accepted_at"].map(|name| loss[name].as_str().unwrap_or("?"));
        Ok(terminal::print([format!("The loss that was noticed at {noticed_at} is accepted, as of {accepted_at}.")])?)
    }
}
