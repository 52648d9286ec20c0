//! `oncegate ops answer`.

use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::{client::AdminClient, operation::OperationRef};
use crate::{
    admin::AnswerHeaders,
    cli::{
        failure::Failure,
        terminal::{self, counted},
    },
};

const EXAMPLES: &str = "\
Each reading is logged with your name. A compressed body is decoded.

Examples:
  oncegate ops answer 3f2a9c41d07b4e6a8c15b9e2f4a7d803
  oncegate ops answer 3f2a9c41d07b4e6a8c15b9e2f4a7d803 --raw > receipt.pdf";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct AnswerArgs {
    /// The id of a completed operation
    id: OperationRef,

    /// Write only the body, byte for byte, to a file or a pipe
    #[arg(long, conflicts_with = "json")]
    raw: bool,

    /// With --json, give the headers as a list, which keeps repeated ones apart
    #[arg(long)]
    header_list: bool,
}

#[derive(Deserialize)]
struct FetchedAnswer {
    status: u16,
    headers: AnswerHeaders,
    body: Option<String>,
    body_base64: Option<String>,
}

impl AnswerArgs {
    pub async fn run(self, client: &AdminClient, json: bool) -> Result<(), Failure> {
        if self.raw && io::stdout().is_terminal() {
            return Err(Failure::flag("--raw writes bytes that a terminal could obey, so send it to a file or a pipe"));
        }
        let query = if json && !self.header_list { "" } else { "?headers=list" };
        let found: Value = client.get(&format!("operations/{}/answer{query}", self.id.id)).await?;
        if json {
            return Ok(terminal::print_json(&found)?);
        }
        let answer =
            FetchedAnswer::deserialize(found).map_err(|fault| format!("the answer cannot be read: {fault}"))?;
        let body = answer.bytes()?;
        if self.raw {
            return Ok(terminal::print_bytes(&body)?);
        }
        let is_text = answer.body.is_some();
        terminal::print(answer.lines()?)?;
        if !is_text {
            let size = counted(body.len(), "byte");
            terminal::remark(&format!("The body is not text. To save its {size}, add --raw and redirect the output."));
        }
        Ok(())
    }
}

impl FetchedAnswer {
    fn bytes(&self) -> Result<Vec<u8>, String> {
        match &self.body_base64 {
            Some(text) => BASE64_STANDARD.decode(text).map_err(|fault| format!("the body cannot be read: {fault}")),
            None => Ok(self.body.clone().unwrap_or_default().into()),
        }
    }

    fn lines(self) -> Result<Vec<String>, String> {
        let status = StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let status = status.map_or(self.status.to_string(), |reason| format!("{} {reason}", self.status));
        let headers = self.headers.into_pairs()?.into_iter();
        let headers = headers.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(&value)));
        // `print` would escape a tab.
        let body = self.body.iter().flat_map(|body| body.lines()).map(|line| line.replace('\t', "    "));
        Ok([status].into_iter().chain(headers).chain([String::new()]).chain(body).collect())
    }
}
