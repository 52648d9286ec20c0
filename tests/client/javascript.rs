//! `clients/js`. Node and Chromium go through the same stories, and each step is a new process or a reloaded page.

use std::{fs, path::Path, process::Command, time::Duration};

use crate::{
    browser::Browser,
    support::{servers::program, *},
};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/js");
/// What a step's script can use, beside `createClient`, `storage` and `url`.
const PRELUDE: &str = r#"
    const [client, name] = [createClient({ storage }), `checkout at ${url}`];
    const login = { headers: { Authorization: "Bearer a-token" } };
    const pay = (options, using = client) => using.send(name, url, { ...login, body: "amount=5", ...options });
    const show = async (result) => [result.outcome, await result.response?.text()].join(" ").trim();"#;

/// Runs a script to its end, and gives what it returns.
type Engine<'a> = &'a dyn Fn(&str) -> String;

struct Shop<'a> {
    gate: Gateway,
    rig: Rig,
    engine: Engine<'a>,
}

impl Shop<'_> {
    /// A page is on another origin than the gateway.
    fn open(engine: Engine, route: Value) -> Shop {
        let rig = Rig::new();
        Shop { gate: rig.gateway(json!({"cors": {"origins": ["*"]}, "defaults": route})), rig, engine }
    }

    fn run(&self, script: &str) -> String {
        (self.engine)(&format!("const url = 'http://127.0.0.1:{}/charges'; {PRELUDE} {script}", self.gate.port))
    }

    /// The outcome, and the response's body.
    fn pay(&self, options: &str) -> String {
        self.run(&format!("return show(await pay({{{options}}}))"))
    }

    /// Gives up waiting once the backend has the request, as a user who leaves does.
    fn begin(&self) -> String {
        // On a busy machine, a short deadline passes before the request has left.
        let mut outcomes = (0..7).map(|tries| self.pay(&format!("deadline: {}", 400 << tries)));
        outcomes.find(|_| self.rig.backend.count() > 0).unwrap()
    }

    fn state(&self) -> String {
        let key = self.rig.backend.calls()[0].header("Idempotency-Key").unwrap().to_owned();
        let found = self.gate.send(&get(&format!("/_oncegate/status/charges?key={key}")).bearer("a-token"));
        found.field(if found.status() == 200 { "state" } else { "code" })
    }
}

fn an_action_has_one_key(engine: Engine) {
    let shop = Shop::open(engine, json!({"first_sent": "key"}));
    let clicks = "return (await Promise.all([pay(), pay()].map(async (click) => show(await click)))).join()";
    assert_eq!(shop.run(clicks), r#"done {"charge":1},done {"charge":1}"#);
    assert_eq!(shop.pay(""), r#"done {"charge":1}"#);
    assert!(shop.run("return pay({body: 'amount=9'}).catch(String)").contains("began with another request"));

    let form = "const body = new FormData(); body.set('amount', '9'); return show(await pay({body}))";
    assert_eq!(shop.run(&format!("await client.forget(name); {form}")), r#"done {"charge":2}"#);
    assert_eq!((shop.run(form).as_str(), shop.rig.backend.count()), (r#"done {"charge":2}"#, 2));
}

fn a_lost_response_is_looked_up(engine: Engine) {
    for (route, lookups) in [(json!({}), true), (json!({"lookup": false}), false)] {
        let shop = Shop::open(engine, route);
        let hold = shop.rig.backend.hold();
        assert_eq!(shop.begin(), "pending");
        let aborted = "return show(await pay({signal: AbortSignal.timeout(50), deadline: 3600000}))";
        assert_eq!(shop.run(aborted), "pending");
        hold.release();
        assert_eq!((shop.pay("").as_str(), shop.rig.backend.count()), (r#"done {"charge":1}"#, 1));
        assert_eq!(shop.gate.counted("replayed") == 0, lookups);
    }
}

fn retries_come_no_sooner_than_asked(engine: Engine) {
    let shop = Shop::open(engine, json!({}));
    shop.rig.backend.script([answer(503).with("Retry-After", 3600), answer(429).with("Retry-After", 1)]);
    assert_eq!((shop.pay("").as_str(), shop.rig.backend.count()), ("pending", 1));
    assert_eq!(shop.pay(""), r#"done {"charge":3}"#);
    let calls = shop.rig.backend.calls();
    assert!(calls[2].at - calls[1].at >= Duration::from_secs(1));
    assert!(calls.iter().all(|call| call.header("Idempotency-Key") == calls[0].header("Idempotency-Key")));
}

fn only_proof_is_a_refusal(engine: Engine) {
    let rules = json!([{"when": {"status": 409}, "as": "unknown"}, {"when": {"status": 402}, "as": "completed"}]);
    let shop = Shop::open(engine, json!({"outcomes": rules}));
    let redirect = |to| Some(answer(303).with("Location", to));
    let cases = [
        (Some(answer(422)), "refused"),
        (Some(answer(402)), "refused"),
        (redirect("/login?next=/charges"), "refused"),
        (redirect("/receipt"), "done"),
        (Some(answer(202)), "done"),
        (redirect("/login"), "unknown"),
        (Some(answer(409)), "unknown"),
        (Some(answer(500)), "unknown"),
        (None, "unknown"),
    ];
    for (count, (reply, outcome)) in (1..).zip(cases) {
        shop.rig.backend.script([reply]);
        let twice = "await client.forget(name); return [(await pay()).outcome, (await pay()).outcome].join()";
        assert_eq!((shop.run(twice), shop.rig.backend.count()), (format!("{outcome},{outcome}"), count));
    }
}

fn what_may_have_run_is_never_refused(engine: Engine) {
    let shop = Shop::open(engine, json!({"scope": "header:Authorization", "retention": "1s"}));
    let hold = shop.rig.backend.hold();
    assert_eq!(shop.begin(), "pending");
    // The gateway refuses a caller who has signed out, which says nothing of the first try.
    assert!(shop.pay("headers: {}").starts_with("unknown"));
    hold.release();
    eventually(|| shop.state() == "no_record");
    let late = "return show(await pay({}, createClient({storage, retention: 1})))";
    assert_eq!((shop.run(late).as_str(), shop.rig.backend.count()), ("expired", 1));
}

fn a_queued_action_is_followed(engine: Engine) {
    let shop = Shop::open(engine, json!({"queue": {"status": 200}}));
    shop.rig.backend.script([Some(answer(201).body("made")), Some(answer(422).body("no")), None]);
    for outcome in ["done made", "refused no", "unknown"] {
        assert_eq!(shop.run("await client.forget(name); return show(await pay())"), outcome);
    }
    assert_eq!(shop.rig.backend.count(), 3);
}

fn a_queued_action_can_be_cancelled_in_time(engine: Engine) {
    for (reply, outcome) in [(unavailable().with("Retry-After", 3600), "cancelled"), (answer(201), "done {}")] {
        let shop = Shop::open(engine, json!({"queue": true}));
        let hold = shop.rig.backend.hold_then(move |_| Some(reply.clone()));
        let leave_once_accepted = "const leave = new AbortController();
            const watched = (url, init) => (init.method === 'GET' && leave.abort(), fetch(url, init));
            return show(await pay({signal: leave.signal}, createClient({storage, fetch: watched})))";
        assert_eq!(shop.run(leave_once_accepted), "queued");
        shop.rig.backend.wait_for(1);
        hold.release();
        eventually(|| shop.state() != "running");
        for step in ["client.cancel(name, login)", "client.check(name, login)", "pay()"] {
            assert_eq!(shop.run(&format!("return show(await {step})")), outcome);
        }
        assert_eq!(shop.rig.backend.count(), 1);
    }
}

const STORIES: [fn(Engine); 7] = [
    an_action_has_one_key,
    a_lost_response_is_looked_up,
    retries_come_no_sooner_than_asked,
    only_proof_is_a_refusal,
    what_may_have_run_is_never_refused,
    a_queued_action_is_followed,
    a_queued_action_can_be_cancelled_in_time,
];

#[track_caller]
fn output(folder: &Path, name: &str, arguments: &[&str]) -> String {
    let finished = run(Command::new(program(name)).args(arguments).current_dir(folder), "");
    assert_eq!(finished.code, 0, "{}", finished.stderr);
    finished.stdout.trim().to_owned()
}

#[test]
#[ignore = "needs node and npm"]
fn the_package_installs_and_works_in_node() {
    let project = tempfile::tempdir().unwrap();
    let folder = project.path();
    fs::write(folder.join("package.json"), "{}").unwrap();
    let package = output(folder, "npm", &["pack", "--offline", "--cache=cache", PACKAGE]);
    output(folder, "npm", &["install", "--offline", "--cache=cache", "--no-audit", &package]);
    assert!(folder.join("node_modules/oncegate-client/types.d.ts").exists());

    let engine = |script: &str| {
        let module = format!(
            "import {{ createClient }} from 'oncegate-client';
            import fs from 'node:fs/promises';
            const storage = {{
              get: (name) => fs.readFile(encodeURIComponent(name), 'utf8').catch(() => undefined),
              set: (name, value) => fs.writeFile(encodeURIComponent(name), value),
              delete: (name) => fs.rm(encodeURIComponent(name), {{ force: true }}),
            }};
            console.log(await (async () => {{ {script} }})());"
        );
        output(folder, "node", &["--input-type=module", "--eval", &module])
    };
    assert!(engine("try { createClient() } catch (error) { return error.message }").contains("`storage`"));
    together(STORIES.len(), |number| STORIES[number](&engine));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_module_works_in_the_browser() {
    let (site, module) = (Backend::start(), fs::read(Path::new(PACKAGE).join("index.js")).unwrap());
    site.behave(move |call| match call.request.target() {
        "/index.js" => Some(answer(200).with("Content-Type", "text/javascript").body(&module)),
        _ => Some(answer(200).with("Content-Type", "text/html").body("<title>Shop</title>")),
    });
    let browser = Browser::open(&site.url());
    let engine = |script: &str| {
        browser.reload();
        let step = format!("import('/index.js').then(async ({{ createClient, storage }}) => {{ {script} }})");
        browser.evaluate(&step).as_str().unwrap().to_owned()
    };
    STORIES.iter().for_each(|story| story(&engine));
}
