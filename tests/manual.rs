//! Holds the manual to the binary: its settings, its commands and its examples. It also follows every link.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

const SETTINGS: &str = include_str!("../docs/settings.md");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn oncegate() -> Command {
    Command::new(env!("CARGO_BIN_EXE_oncegate"))
}

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "CHANGELOG.md", "benches/README.md"].map(|page| root.join(page));
    docs.chain(others).filter(|page| page.extension().is_some_and(|it| it == "md")).collect()
}

/// The first two cells of each row, in the tables whose first column has this heading.
fn rows(heading: &str) -> BTreeMap<String, String> {
    let tables = SETTINGS.split("\n\n").filter(|block| block.starts_with(&format!("| {heading} |")));
    let cells = |row: &str| {
        let row = row.replace("\\|", "/").replace('`', "");
        let mut cells = row.split('|').skip(1).map(|cell| cell.trim().to_owned());
        (cells.next().unwrap(), cells.next().unwrap())
    };
    tables.flat_map(|table| table.lines().skip(2)).map(cells).collect()
}

/// Each setting's full name, with its default if the schema has one.
fn settings_in(schema: &Value, name: &str) -> Vec<(String, Option<String>)> {
    if schema["additionalProperties"]["properties"].is_object() {
        return settings_in(&schema["additionalProperties"], &format!("{name}.NAME"));
    }
    let Some(properties) = schema["properties"].as_object() else {
        return vec![(name.into(), schema.get("default").map(Value::to_string))];
    };
    let below = |(own, schema): (&String, &Value)| match (name, own.as_str()) {
        ("", "defaults") => Vec::new(),
        ("", "routes") => settings_in(&schema["items"], ""),
        ("", _) => settings_in(schema, own),
        _ => settings_in(schema, &format!("{name}.{own}")),
    };
    properties.iter().flat_map(below).collect()
}

#[test]
fn every_setting_is_listed_with_its_default() {
    let schema = serde_json::from_str(&output(oncegate().arg("schema"))).unwrap();
    let (settings, listed) = (BTreeMap::from_iter(settings_in(&schema, "")), rows("Setting"));
    assert_eq!(Vec::from_iter(listed.keys()), Vec::from_iter(settings.keys()));
    let plain = |value: &str| value.replace(['"', ' '], "").to_lowercase();
    for (name, default) in settings {
        assert_eq!(plain(&listed[&name]), plain(&default.unwrap_or_default()), "the default of {name}");
    }
}

fn flags_in<'a>(words: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    let flags = words.filter(|word| word.starts_with("--") && *word != "--help");
    flags.map(|flag| flag.trim_end_matches(',').to_owned()).collect()
}

/// Each command below `parent`, with the flags that it does not inherit.
fn commands_under(parent: &[&str], inherited: &BTreeSet<String>) -> BTreeMap<String, BTreeSet<String>> {
    let help = output(oncegate().args(parent).arg("-h"));
    let flags = flags_in(help.lines().filter_map(|line| line.strip_prefix("      ")?.split(' ').next()));
    let listing = help.split("\n\n").filter_map(|block| block.strip_prefix("Commands:\n")).flat_map(str::lines);
    let names = listing.filter_map(|line| line.split(' ').nth(2)).filter(|name| !matches!(*name, "" | "help"));
    let mut commands = BTreeMap::from_iter(names.flat_map(|name| commands_under(&[parent, &[name]].concat(), &flags)));
    commands.extend((!parent.is_empty()).then(|| (parent.join(" "), &flags - inherited)));
    commands
}

#[test]
fn every_command_is_listed_with_its_flags() {
    let listed = rows("Command").into_iter().map(|(usage, flags)| {
        let words = usage.split(' ').skip(1).take_while(|word| word.starts_with(char::is_lowercase));
        (Vec::from_iter(words).join(" "), flags_in(flags.split(' ')))
    });
    assert_eq!(BTreeMap::from_iter(listed), commands_under(&[], &BTreeSet::new()));
}

/// 32 bytes in base64.
fn secret_for(name: &str) -> String {
    format!("{:A<43}", name.replace('_', ""))
}

#[test]
#[ignore = "needs openssl"]
fn every_example_of_settings_is_valid() {
    let (folder, mut checked) = (tempfile::tempdir().unwrap(), 0);
    for page in pages() {
        for block in fs::read_to_string(&page).unwrap().split("```yaml\n").skip(1) {
            let mut example = block.split("```").next().unwrap().to_owned();
            if !example.contains("upstreams:") {
                example += "upstreams: {default: {url: 'http://127.0.0.1:3000'}}\n";
            }
            // Named for its page, so that a mistake says where to look.
            let file = folder.path().join(page.file_name().unwrap());
            fs::write(&file, &example).unwrap();
            for name in example.split([' ', ',', '}', '\n']).filter_map(|word| word.strip_suffix(".pem")) {
                let call = format!("req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout {name}.key -out {name}.pem");
                output(Command::new("openssl").args(call.split(' ')).current_dir(folder.path()));
            }
            // A variable with no fallback holds a secret. These do for any, and no two are the same.
            let variables = example.split("${").skip(1).filter_map(|rest| rest.split('}').next());
            let secrets = variables.filter(|name| !name.contains(":-")).map(|name| (name, secret_for(name)));
            output(
                oncegate()
                    .env_clear()
                    .env("STATE_DIRECTORY", folder.path())
                    .envs(secrets)
                    .args(["check", "--config"])
                    .arg(&file),
            );
            checked += 1;
        }
    }
    assert!(checked >= 3, "the examples were not found");
}

/// As GitHub derives them from a page's headings.
fn anchors_in(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_dropped = |character: char| !character.is_alphanumeric() && !" -_".contains(character);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut checked = 0;
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors_in(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{} links to {link}", page.display());
            checked += 1;
        }
    }
    assert!(checked >= 100, "the links were not found");
}
