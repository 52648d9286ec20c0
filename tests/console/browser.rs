//! Chromium, driven by chromedriver over WebDriver. Each step waits for its element, as a person would.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, geteuid, kill_process_group};
use tempfile::TempDir;

use crate::support::{servers::program, *};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const TAB: &str = "\u{e004}";
pub const DOWN: &str = "\u{e015}";
pub const CONTROL: &str = "\u{e009}";
const SHIFT: &str = "\u{e008}";
/// Control and A, then backspace.
const ERASE: &str = "\u{e009}a\u{e000}\u{e003}";

pub struct Browser {
    driver: Child,
    port: u16,
    session: String,
    profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let mut driver = Command::new(program("chromedriver"));
        driver.arg(format!("--port={port}")).env("TMPDIR", profile.path()).stdout(Stdio::null()).process_group(0);
        let mut browser = Browser { driver: driver.spawn().unwrap(), port, session: "/session".into(), profile };
        eventually(|| Link::connect(port).is_ok());

        let mut flags = vec!["--headless", "--window-size=1280,1000", "--disable-gpu", "--disable-dev-shm-usage"];
        // The browser's own services are kept off the network.
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium's sandbox refuses to run as root.
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let prefs = json!({
            "download.default_directory": browser.profile.path(),
            "profile.default_content_setting_values.automatic_downloads": 1,
        });
        let options = json!({"args": flags, "prefs": prefs});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.go(url);
        browser
    }

    pub fn go(&self, url: &str) {
        self.command("/url", json!({"url": url})).unwrap();
    }

    pub fn reload(&self) {
        self.command("/refresh", json!({})).unwrap();
    }

    pub fn back(&self) {
        self.command("/back", json!({})).unwrap();
    }

    /// A window cannot be made as narrow as a phone.
    pub fn set_width(&self, width: u32) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}))
            .unwrap();
    }

    /// Makes the screen a phone's, and checks that nothing then sticks out at the side.
    #[track_caller]
    pub fn assert_fits_a_phone(&self) {
        self.set_width(360);
        let wide = "[...document.querySelectorAll('html, dialog, .card, .notice')]
            .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id)";
        assert_eq!(self.evaluate(wide), json!([]));
    }

    /// Takes the text of the file with this extension, once it has been downloaded.
    #[track_caller]
    pub fn downloaded(&self, extension: &str) -> String {
        eventually(|| {
            let mut files = fs::read_dir(self.profile.path()).unwrap().map(|entry| entry.unwrap().path());
            let file = files.find(|file| file.extension().is_some_and(|it| it == extension))?;
            let text = fs::read_to_string(&file).ok().filter(|text| !text.is_empty())?;
            fs::remove_file(file).ok().map(|()| text)
        })
    }

    /// Replaces what a field holds in one step, tabs and line ends included.
    #[track_caller]
    pub fn paste(&self, selector: &str, text: &str) {
        self.click(selector);
        self.evaluate("document.activeElement.select()");
        self.command("/goog/cdp/execute", json!({"cmd": "Input.insertText", "params": {"text": text}})).unwrap();
    }

    /// Waits until the element with the focus matches.
    #[track_caller]
    pub fn wait_for_focus(&self, selector: &str) {
        eventually(|| self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        eventually(|| self.act(selector, "click", json!({})));
    }

    #[track_caller]
    pub fn shift_click(&self, selector: &str) {
        let (origin, pause) = (eventually(|| self.find(selector)), json!({"type": "pause"}));
        let keys = json!([{"type": "keyDown", "value": SHIFT}, pause, pause, {"type": "keyUp", "value": SHIFT}]);
        let mouse = json!([
            {"type": "pointerMove", "origin": origin, "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]);
        let devices = json!([{"type": "key", "id": "keys", "actions": keys}, {"type": "pointer", "id": "mouse", "actions": mouse}]);
        self.command("/actions", json!({"actions": devices})).unwrap();
    }

    /// Replaces what a field holds.
    #[track_caller]
    pub fn enter(&self, selector: &str, text: &str) {
        self.press(selector, &format!("{ERASE}{text}"));
    }

    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        eventually(|| self.act(selector, "value", json!({"text": keys})));
    }

    /// The text of each visible element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility()).map((element) => element.innerText)";
        serde_json::from_value(self.command("/execute/sync", json!({"script": script, "args": [selector]})).unwrap())
            .unwrap()
    }

    #[track_caller]
    pub fn wait_for_texts(&self, selector: &str, texts: &[&str]) {
        self.wait_until(selector, |found| found == texts);
    }

    /// The list's keys, in any order: operations of the same millisecond have none.
    #[track_caller]
    pub fn wait_for_keys(&self, keys: &[&str]) {
        self.wait_until("#rows a", |found| {
            found.len() == keys.len() && keys.iter().all(|key| found.contains(&key.to_string()))
        });
    }

    /// Waits until a visible element that matches holds `text`.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        self.wait_until(selector, |found| found.iter().any(|whole| whole.contains(text)));
    }

    #[track_caller]
    fn wait_until(&self, selector: &str, is_right: impl Fn(&[String]) -> bool) {
        eventually(|| {
            let found = self.texts(selector);
            if is_right(&found) { Ok(()) } else { Err(found) }
        });
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    /// What a field holds.
    pub fn value(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({}).value", json!(selector))).as_str().unwrap().into()
    }

    /// Script errors, breaches of the content security policy and failed requests, since the last call.
    pub fn errors(&self) -> Vec<String> {
        let log = self.command("/se/log", json!({"type": "browser"})).unwrap();
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    fn find(&self, selector: &str) -> Result<Value, String> {
        self.command("/element", json!({"using": "css selector", "value": format!(":is({selector}):not(:disabled)")}))
    }

    fn act(&self, selector: &str, action: &str, details: Value) -> Result<Value, String> {
        let element = self.find(selector)?;
        let id = element.as_object().and_then(|reference| reference.values().next()?.as_str()).unwrap();
        self.command(&format!("/element/{id}/{action}"), details)
    }

    fn command(&self, path: &str, body: Value) -> Result<Value, String> {
        let request = post("").keyless().to(&format!("{}{path}", self.session)).with("Host", "127.0.0.1");
        let answer = exchange(self.port, &request.body(body.to_string())).unwrap();
        let value = answer.json()["value"].take();
        if answer.status() == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = exchange(self.port, &get(&self.session).method("DELETE").with("Host", "127.0.0.1"));
        _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        _ = self.driver.wait();
    }
}
