//! The real binary as a process, seen as its clients and its operator see it.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::Value;

use super::{Link, Message, escape, eventually, exchange, free_port, get, post};

/// The admin token of every gateway that a [`super::Rig`] starts.
pub const TOKEN: &str = "an-admin-token-for-tests";

/// It never sees the state directory of whoever runs the tests.
pub fn oncegate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oncegate"));
    command.env("STATE_DIRECTORY", concat!(env!("CARGO_TARGET_TMPDIR"), "/state"));
    command
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end, with `input` on its stdin.
pub fn run(command: &mut Command, input: &str) -> Finished {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that refuses its arguments never reads.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Killed when dropped. If the test is failing, the end of its log is printed.
pub struct Gateway {
    pub port: u16,
    pub admin_port: u16,
    /// Its working directory.
    pub folder: PathBuf,
    /// How it is started: `oncegate serve --listen .. --admin ..`, to which a test may add before [`Self::start`].
    pub command: Command,
    file: PathBuf,
    child: Mutex<Option<Child>>,
}

/// The process.
impl Gateway {
    /// Not yet started, and with no settings but its two addresses.
    pub fn new(folder: &Path) -> Self {
        Self::wrapped(folder, oncegate())
    }

    /// The same, for a `command` that ends by running the binary with the arguments that are added to it.
    pub fn wrapped(folder: &Path, command: Command) -> Self {
        Self::at(folder, command, free_port(), free_port())
    }

    /// One on the same two ports, not yet started. It runs in a folder of its own, with these settings.
    pub fn successor(&self, settings: &str) -> Self {
        let folder = tempfile::tempdir_in(&self.folder).unwrap().keep();
        // A relative store is found from the settings file, so that stays in the first gateway's folder.
        let mut new = Self::at(&folder, oncegate(), self.port, self.admin_port);
        new.file = self.file();
        new.command.env("STATE_DIRECTORY", self.state_dir());
        new.with_settings(settings)
    }

    fn at(folder: &Path, mut command: Command, port: u16, admin_port: u16) -> Self {
        let log = File::options().create(true).append(true).open(folder.join(format!("{port}.log"))).unwrap();
        command.args([
            "serve",
            "--listen",
            &format!("127.0.0.1:{port}"),
            "--admin",
            &format!("127.0.0.1:{admin_port}"),
        ]);
        command.env("STATE_DIRECTORY", folder.join("state"));
        command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self {
            port,
            admin_port,
            folder: folder.to_owned(),
            command,
            file: folder.join(format!("{port}.yaml")),
            child: Mutex::default(),
        }
    }

    /// Gives it a settings file with this YAML or JSON text.
    pub fn with_settings(mut self, text: &str) -> Self {
        fs::write(self.file(), text).unwrap();
        let file = self.file();
        self.command.arg("--config").arg(file);
        self
    }

    /// The gateways in one folder share it.
    pub fn state_dir(&self) -> PathBuf {
        self.folder.join("state")
    }

    pub fn file(&self) -> PathBuf {
        self.file.clone()
    }

    /// Starts it, or starts it again, and waits until it protects.
    #[track_caller]
    pub fn start(self) -> Self {
        self.start_until("/readyz/store")
    }

    #[track_caller]
    pub fn start_until(mut self, probe: &str) -> Self {
        self.kill();
        *self.child.lock() = Some(self.command.spawn().unwrap());
        eventually(|| {
            assert_eq!(self.exit_status(), None, "the gateway ended at once");
            exchange(self.admin_port, &get(probe)).is_ok_and(|answer| answer.status() == 200)
        });
        self
    }

    /// For one that shares its ports, where a probe could reach another process.
    #[track_caller]
    pub fn start_until_logged(mut self, text: &str) -> Self {
        *self.child.lock() = Some(self.command.spawn().unwrap());
        self.wait_for_log(text);
        self
    }

    pub fn reload(&self, text: &str) {
        fs::write(self.file(), text).unwrap();
        self.signal(Signal::HUP);
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.child.lock().as_ref().expect("a running gateway"))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// A crash: SIGKILL.
    pub fn kill(&self) {
        if let Some(mut child) = self.child.lock().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// SIGSTOP, at a moment when it holds no SQLite lock, which would stop the other gateways too.
    pub fn pause(&self) {
        eventually(|| {
            self.signal(Signal::STOP);
            waitid(WaitId::Pid(self.pid()), WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT).unwrap();
            let files = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
            let unlocked = files.filter(|file| file.extension().is_some_and(|kind| kind == "db")).all(|file| {
                let database = rusqlite::Connection::open(file).unwrap();
                database.busy_timeout(std::time::Duration::from_millis(200)).unwrap();
                database.execute_batch("begin immediate").is_ok()
            });
            if !unlocked {
                self.resume();
            }
            unlocked
        });
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().as_mut().expect("a started gateway").try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        eventually(|| self.exit_status())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(format!("{}.log", self.port))).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(|| self.log().contains(text));
    }

    /// The `client` in the first line about this key. The log must be JSON.
    #[track_caller]
    pub fn logged_client(&self, key: &str) -> String {
        eventually(|| {
            let log = self.log();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Some(lines.find(|line| line["key"] == key)?["client"].as_str()?.to_owned())
        })
    }
}

/// As a client.
impl Gateway {
    pub fn connect(&self) -> Link {
        Link::connect(self.port).unwrap()
    }

    #[track_caller]
    pub fn send(&self, request: &Message) -> Message {
        exchange(self.port, request).expect("an answer")
    }

    /// Sends a request without waiting. Read the link's answer later, or drop it to leave.
    pub fn begin(&self, request: &Message) -> Link {
        let mut link = self.connect();
        link.write(request.bytes()).unwrap();
        link
    }

    #[track_caller]
    pub fn post(&self, key: &str) -> Message {
        self.send(&post(key))
    }

    /// The anonymous status lookup for a key of `/charges`.
    #[track_caller]
    pub fn status(&self, key: &str) -> Message {
        self.send(&get(&format!("/_oncegate/status/charges?key={}", escape(key))))
    }

    /// The state that [`Self::status`] reports, or its problem's code.
    #[track_caller]
    pub fn state(&self, key: &str) -> String {
        let found = self.status(key);
        found.field(if found.status() == 200 { "state" } else { "code" })
    }

    #[track_caller]
    pub fn wait_for_state(&self, key: &str, state: &str) {
        eventually(|| self.state(key) == state);
    }
}

/// As an operator.
impl Gateway {
    pub fn admin_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin_port)
    }

    #[track_caller]
    pub fn admin(&self, target: &str) -> Message {
        exchange(self.admin_port, &get(target).bearer(TOKEN)).expect("an answer")
    }

    #[track_caller]
    pub fn admin_post(&self, target: &str, body: &Value) -> Message {
        let request = post("").keyless().to(target).bearer(TOKEN).body(body.to_string());
        exchange(self.admin_port, &request).expect("an answer")
    }

    /// The sum of a metric's series that have all these labels, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.admin("/metrics").text();
        let series =
            page.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with([' ', '{']));
        let chosen = series.filter(|rest| labels.iter().all(|label| rest.contains(label)));
        chosen.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// How many requests it has counted with this result.
    pub fn counted(&self, result: &str) -> u64 {
        self.metric("oncegate_requests_total", &[&format!("result=\"{result}\"")]) as u64
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "The gateway on port {} logged:\n{}",
                self.port,
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        }
    }
}
