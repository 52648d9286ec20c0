//! `oncegate verify`, against a backend that writes a line for each effect.

mod inputs;
mod protocols;
mod routes;

use std::{fs::File, io::Write, path::Path, process::Command};

use crate::support::*;

const SECRET: &str = "a-real-secret";
const PAY: &str = r#"POST /charges HTTP/1.1
Authorization: Bearer ${TOKEN}
Content-Type: application/json
Idempotency-Key: {{key}}

{"ref": "{{key}}", "card": "good"}
"#;
const COUNT: &str = "wc -l < ledger";

fn record_effect(folder: &Path, line: &str) {
    let mut ledger = File::options().append(true).open(folder.join("ledger")).unwrap();
    ledger.write_all(format!("{}\n", line.replace('\n', " ")).as_bytes()).unwrap();
}

struct Shop {
    rig: Rig,
}

impl Shop {
    /// Its backend gives `refusal` for a request with the word `declined`, which `bad.http` has in place of `good`.
    fn new(request: &str, success: Message, refusal: Message) -> Shop {
        let rig = Rig::on("sqlite:real.db");
        rig.write("ledger", "");
        rig.write("good.http", request);
        rig.write("bad.http", request.replace("good", "declined"));
        let folder = rig.folder().to_owned();
        rig.backend.behave(move |call| {
            if call.request.text().contains("declined") {
                return Some(refusal.clone());
            }
            record_effect(&folder, &call.request.text());
            Some(success.clone())
        });
        Shop { rig }
    }

    fn usual() -> Shop {
        Shop::new(PAY, answer(201), answer(422))
    }

    fn set_route(&self, route: &str) {
        let settings = self.rig.settings(json!({"events": {"url": "${UNSET}"}, "routes": "ROUTES"}));
        self.rig.write(
            "g.yaml",
            settings.replace("\"ROUTES\"", &format!("[{{path: /charges, {}}}]", route.replace(';', ","))),
        );
    }

    fn command(&self, count: &str) -> Command {
        let mut command = oncegate();
        command.args(["verify", "--config", "g.yaml", "--request", "good.http", "--count", count]);
        command.current_dir(self.rig.folder()).env("TOKEN", SECRET).env("TMPDIR", self.rig.folder());
        command
    }

    #[track_caller]
    fn run(&self, count: &str, flags: &[&str]) -> Finished {
        let finished = run(self.command(count).args(flags), "");
        assert!(!format!("{}{}", finished.stdout, finished.stderr).contains(SECRET), "{}", finished.stdout);
        let names = self.rig.folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert!(!format!("{:?}", Vec::from_iter(names)).contains(".db"));
        finished
    }

    /// `route` has settings in YAML, with `;` between them.
    #[track_caller]
    fn verify(&self, route: &str) -> Report {
        self.set_route(route);
        // The backend has written its line before it answers.
        let finished = self.run(COUNT, &["--yes", "--json", "--refused", "bad.http", "--wait", "0s"]);
        assert!(finished.code < 2, "{}", finished.stderr);
        let report = Report(serde_json::from_str::<Value>(&finished.stdout).unwrap()["scenarios"].take());
        assert_eq!(finished.code == 0, report.with("failed").is_empty());
        report
    }

    /// The route must fail in these scenarios, and then pass with the settings that the first of them gives.
    #[track_caller]
    fn cure(&self, route: &str, failures: &[&str]) -> String {
        let report = self.verify(route);
        assert_eq!(report.with("failed"), failures, "{:#}", report.0);
        let name = |line: &str| line.split_once(": ").map(|(name, _)| name.to_owned()).filter(|it| !it.contains(' '));
        let cure = Vec::from_iter(report.detail(failures[0]).lines().filter(|line| name(line).is_some()));
        let kept = route.split(";").filter(|line| cure.iter().all(|new| name(new) != name(line.trim())));
        let cured = self.verify(&Vec::from_iter(cure.iter().copied().chain(kept)).join(";"));
        assert!(cured.with("failed").is_empty(), "{cure:?} gave {:#}", cured.0);
        cure.join("\n")
    }
}

struct Report(Value);

impl Report {
    fn with(&self, result: &str) -> Vec<&str> {
        let scenarios = self.0.as_array().unwrap().iter().filter(|scenario| scenario["result"] == result);
        scenarios.map(|scenario| scenario["name"].as_str().unwrap()).collect()
    }

    fn detail(&self, name: &str) -> &str {
        let found = self.0.as_array().unwrap().iter().find(|scenario| scenario["name"] == name);
        found.unwrap()["detail"].as_str().unwrap()
    }

    #[track_caller]
    fn assert_passed(&self, count: usize) {
        assert_eq!((self.with("passed").len(), self.with("failed").len()), (count, 0), "{:#}", self.0);
    }
}
