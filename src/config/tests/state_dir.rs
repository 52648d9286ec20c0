use std::path::PathBuf;

use super::BACKEND;
use crate::config::Source;

#[test]
fn the_state_directory_is_the_setting_or_systemds_or_the_users() {
    let found = |text: &str, variables: &[(&str, &str)]| {
        let environment = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let source = Source { file: Some("/etc/g.yaml".into()), ..Source::default() };
        source.parse(&format!("{BACKEND}{text}"), &environment).unwrap().settings.state_dir
    };
    let all = [("STATE_DIRECTORY", "/unit:/more"), ("XDG_STATE_HOME", "/xdg"), ("HOME", "/nobody")];
    let expected = ["/etc/own", "/unit", "/xdg/oncegate", "/nobody/.local/state/oncegate"].map(PathBuf::from).map(Some);
    assert_eq!([found("state_dir: own", &all), found("", &all), found("", &all[1..]), found("", &all[2..])], expected);
    assert_eq!(found("", &[("STATE_DIRECTORY", ""), ("XDG_STATE_HOME", "relative")]), None);
}
