//! What a scenario found, for someone who has not read the manual.

use serde_json::{Value, json};

use super::placeholders::Secrets;
use crate::cli::terminal::counted;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

pub struct Finding {
    pub verdict: Verdict,
    /// What was tried, and what came of it.
    account: String,
    /// Sentences, and settings to copy.
    advice: Vec<String>,
}

impl Finding {
    pub fn judged(has_passed: bool, account: impl Into<String>, effects: usize) -> Finding {
        let verdict = if has_passed { Verdict::Passed } else { Verdict::Failed };
        Finding { verdict, account: format!("{}: {}.", account.into(), counted(effects, "effect")), advice: Vec::new() }
    }

    pub fn skipped(reason: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Skipped, account: reason.into(), advice: Vec::new() }
    }

    pub fn advise(mut self, advice: impl Into<String>) -> Finding {
        self.advice.push(advice.into());
        self
    }

    /// A line for the settings file, which the advice before it introduces.
    pub fn setting(self, line: impl AsRef<str>) -> Finding {
        self.advise(format!("    {}", line.as_ref()))
    }

    pub fn without(self, secrets: &Secrets) -> Finding {
        let advice = self.advice.iter().map(|line| secrets.hide(line)).collect();
        Finding { account: secrets.hide(&self.account), advice, ..self }
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        let verdict = if self.verdict == Verdict::Failed { "FAILED".into() } else { self.verdict.to_string() };
        let advice = self.advice.iter().map(|line| format!("{:9}{line}", ""));
        [format!("{verdict:9}{name:17}{}", self.account)].into_iter().chain(advice).collect()
    }

    pub fn to_json(&self, name: &str) -> Value {
        let detail = Vec::from_iter([&self.account].into_iter().chain(&self.advice).map(|line| line.trim())).join("\n");
        json!({"name": name, "result": self.verdict.to_string(), "detail": detail})
    }
}

pub fn summary<'a>(findings: impl Iterator<Item = &'a Finding> + Clone, effects: usize) -> String {
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
        .map(|verdict| findings.clone().filter(|finding| finding.verdict == verdict).count());
    format!("{passed} passed, {failed} failed, {skipped} skipped. The backend had {}.", counted(effects, "effect"))
}
