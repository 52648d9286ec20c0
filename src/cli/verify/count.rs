//! The user's command that counts the backend's effects, and the wait for effects that come late.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::process::CommandExt,
    process::{Command, ExitStatus, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_OUTPUT: u64 = 64 << 10;
const BETWEEN_COUNTS: Duration = Duration::from_millis(100);
/// How long to look for an effect that should not come, on a backend whose effects have all shown at once.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

pub struct Counter<'a> {
    command: &'a str,
    /// `--wait`.
    longest_wait: Duration,
    first: Option<u64>,
    latest: u64,
    has_seen_late_effect: bool,
}

impl Counter<'_> {
    pub fn new(command: &str, longest_wait: Duration) -> Counter<'_> {
        Counter { command, longest_wait, first: None, latest: 0, has_seen_late_effect: false }
    }

    /// The effects since the first count, as of the latest one.
    pub fn total(&self) -> usize {
        (self.latest - self.first.unwrap_or(self.latest)) as usize
    }

    /// Waits until the total is `due`, and then a while for it to reach `possible`, which is how many requests there
    /// have been to cause one.
    pub fn wait_for(&mut self, due: usize, possible: usize) -> Result<usize, String> {
        let began = Instant::now();
        self.count()?;
        while self.total() < due.max(possible) {
            let is_patient = self.total() < due || self.has_seen_late_effect;
            if began.elapsed() >= if is_patient { self.longest_wait } else { self.longest_wait.min(BRIEF_WAIT) } {
                break;
            }
            sleep(BETWEEN_COUNTS);
            self.has_seen_late_effect |= self.count()?;
        }
        Ok(self.total())
    }

    /// For a moment when no request is under way.
    pub fn check_at_rest(&mut self) -> Result<(), String> {
        if self.first.is_none() {
            self.count()?;
        }
        let before = self.latest;
        sleep(BETWEEN_COUNTS * 2);
        if self.count()? {
            return Err(format!(
                "--count went from {before} to {} while no request was under way. Use a backend that nothing else is \
                 using, and raise --wait if its effects come late",
                self.latest
            ));
        }
        Ok(())
    }

    /// True if the count has risen.
    fn count(&mut self) -> Result<bool, String> {
        let number = read_number(self.command)?;
        self.first.get_or_insert(number);
        match std::mem::replace(&mut self.latest, number) {
            before if before > number => Err(format!(
                "--count went down from {before} to {number}. It must count effects, such as the rows that were added"
            )),
            before => Ok(before < number),
        }
    }
}

fn read_number(command: &str) -> Result<u64, String> {
    let (status, printed, complaint) = run(command).map_err(|error| format!("--count could not be run: {error}"))?;
    let shortened = |text: &str| text[..text.floor_char_boundary(200)].to_owned();
    match (status, printed.trim()) {
        (None, _) => Err(format!(
            "--count did not end within {TIME_LIMIT:?}, or printed too much. It must print one number and exit, \
             without asking for a password"
        )),
        // So does `grep -c`, when it has counted nothing.
        (Some(status), "0") if status.code() == Some(1) && complaint.is_empty() => Ok(0),
        (Some(status), _) if !status.success() => {
            let last_line = complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gave no reason");
            Err(format!("--count failed ({status}): {}", shortened(last_line)))
        }
        (_, "") => Err("--count printed nothing. It must print the number of effects".into()),
        (_, printed) => printed.parse().map_err(|_| {
            format!(
                "--count must print only a whole number, as `wc -l < FILE`, `psql -At` and `mysql -N` do, but it \
                 printed {:?}",
                shortened(printed)
            )
        }),
    }
}

/// Its output and its errors. There is no status if it had to be stopped.
fn run(command: &str) -> io::Result<(Option<ExitStatus>, String, String)> {
    // Files, since a child that it leaves behind would keep a pipe open.
    let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    let (mut child, began) = (shell.process_group(0).spawn()?, Instant::now());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break Some(status);
        }
        if began.elapsed() > TIME_LIMIT || output.metadata()?.len() + errors.metadata()?.len() > MAX_OUTPUT {
            _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            child.wait()?;
            break None;
        }
        sleep(Duration::from_millis(5));
    };
    Ok((status, text_of(output)?, text_of(errors)?))
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
