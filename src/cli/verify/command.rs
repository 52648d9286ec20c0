//! The flags, the user's consent, and the order of the scenarios.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use serde_json::json;

use super::{
    count::Counter,
    gateway::PrivateSettings,
    placeholders::Secrets,
    probes,
    report::{Finding, Verdict, summary},
    request_file::RequestFile,
    scenarios,
    trial::{Session, Trial},
};
use crate::{
    cli::{
        failure::Failure,
        terminal::{print, print_json, remark},
    },
    config::ConfigDuration,
};

const EXAMPLE: &str = "\
Example:
  oncegate verify --config oncegate.yaml --request pay.http --refused bad-card.http \\
    --count 'psql -Atc \"select count(*) from payments\"'

A request file:
  POST /charges
  Authorization: Bearer ${TOKEN}
  Idempotency-Key: {{key}}
  Content-Type: application/json

  {\"amount\": 500}";

type Scenario = fn(&mut Trial) -> Result<Finding, String>;

const SCENARIOS: [(&str, Scenario); 10] = [
    ("one_request", scenarios::one_request),
    ("retry", scenarios::retry),
    ("duplicates", scenarios::duplicates),
    ("lost_response", scenarios::lost_response),
    ("gateway_dies", scenarios::gateway_dies),
    ("changed_request", scenarios::changed_request),
    ("stranger", scenarios::stranger),
    ("refusal", scenarios::refusal),
    ("probe_ran", probes::ran),
    ("probe_never_ran", probes::never_ran),
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Verify {
    /// The settings file. Its store, listeners and events receiver are not used
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    /// An .http file with a request that has one effect
    #[arg(long, value_name = "FILE")]
    request: PathBuf,

    /// An .http file with a request that the backend turns down
    #[arg(long, value_name = "FILE")]
    refused: Option<PathBuf>,

    /// A shell command that prints how many effects the backend has had
    #[arg(long, value_name = "COMMAND")]
    count: String,

    /// How long after its response an effect may take to show in the count
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = str::parse::<ConfigDuration>)]
    wait: ConfigDuration,

    /// Make real effects without asking
    #[arg(long)]
    yes: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(in crate::cli) fn run(self) -> Result<(), Failure> {
        let settings = PrivateSettings::read(&self.config)?;
        let mut secrets = Secrets::default();
        let verified = self.verify(settings, &mut secrets).map_err(|cause| Failure::flag(secrets.hide(&cause)))?;
        if verified { Ok(()) } else { Err(Failure::Logged) }
    }

    /// False if a scenario failed. An error says why they could not be run.
    fn verify(&self, settings: PrivateSettings, secrets: &mut Secrets) -> Result<bool, String> {
        let request = RequestFile::read(&self.request, secrets)?;
        let refused = self.refused.as_ref().map(|file| RequestFile::read(file, secrets)).transpose()?;
        let counter = Counter::new(&self.count, *self.wait);
        let mut session = Session { settings, request, refused, secrets, counter, success: None, found: None };
        self.get_consent(&session.destination()?)?;
        session.check_ready()?;

        let mut findings: Vec<(&str, Finding)> = Vec::new();
        for (name, scenario) in SCENARIOS {
            let finding = match findings.first() {
                Some((_, first)) if first.verdict == Verdict::Failed => {
                    Finding::skipped("It needs one_request to pass.")
                }
                _ => scenario(&mut Trial::begin(&mut session)?)?,
            };
            let finding = finding.without(secrets);
            if !self.json {
                print(finding.lines(name))?;
            }
            findings.push((name, finding));
        }
        session.counter.check_at_rest()?;

        if self.json {
            print_json(&json!({"scenarios": Vec::from_iter(findings.iter().map(|(name, it)| it.to_json(name)))}))?;
        } else {
            print(["", &summary(findings.iter().map(|(_, finding)| finding), session.counter.total())])?;
        }
        Ok(findings.iter().all(|(_, finding)| finding.verdict != Verdict::Failed))
    }

    fn get_consent(&self, destination: &str) -> Result<(), String> {
        if self.yes {
            return Ok(());
        }
        let warning = format!("verify makes about ten real effects, with {destination}. Use only a test backend");
        if !stdin().is_terminal() {
            return Err(format!("nothing was sent. {warning}, and add --yes"));
        }
        remark(&format!("{warning}. Go on? [y/N]"));
        let mut answer = String::new();
        _ = stdin().read_line(&mut answer);
        if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            Ok(())
        } else {
            Err("nothing was sent".into())
        }
    }
}
