mod cache;
mod encryption;
mod errors;
mod limits;
mod queue;
mod routing;
mod spellings;
mod state_dir;
mod values;

use std::path::Path;

use super::*;

const BACKEND: &str = "upstreams: {default: {url: 'http://127.0.0.1:3000'}}\n";

fn environment(name: &str) -> Option<String> {
    let known = [("SEVEN", "7"), ("EMPTY", ""), ("YAML", "a: [b] # ${SEVEN}")];
    known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
}

fn parse(text: &str) -> Result<Config, ConfigErrors> {
    Source { file: Some("g.yaml".into()), ..Source::default() }.parse(text, &environment)
}

/// With a backend added, after the last line.
#[track_caller]
fn config(text: &str) -> Config {
    parse(&format!("{text}\n{BACKEND}")).unwrap_or_else(|error| panic!("{error}"))
}

fn load(folder: &Path, bytes: &[u8]) -> Result<Config, ConfigErrors> {
    std::fs::write(folder.join("g.yaml"), bytes).unwrap();
    Source { file: Some(folder.join("g.yaml")), overrides: vec![("state_dir", "state".into())] }.load()
}
