//! MariaDB, with a data folder of its own. Where `ONCEGATE_TEST_MYSQLD` names MySQL's `mysqld`, that runs in its place.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use super::{Certificates, PASSWORD, USER, free_port, output, process::Process, program};

pub struct MySql {
    pub port: u16,
    certificates: Option<Certificates>,
    options: Vec<String>,
    process: Process,
    folder: TempDir,
}

impl MySql {
    pub fn start() -> MySql {
        MySql::with(&[])
    }

    /// With more options for the server.
    pub fn with(options: &[&str]) -> MySql {
        MySql::create(None, options)
    }

    /// It takes only TLS connections.
    pub fn secured() -> MySql {
        MySql::with_tls(Certificates::create())
    }

    pub fn with_tls(certificates: Certificates) -> MySql {
        let [cert, key] = [("cert", &certificates.cert), ("key", &certificates.key)]
            .map(|(name, file)| format!("--ssl-{name}={}", file.display()));
        MySql::create(Some(certificates), &[&cert, &key, "--require-secure-transport=ON"])
    }

    fn create(certificates: Option<Certificates>, options: &[&str]) -> MySql {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let options = options.iter().map(|option| option.to_string()).collect();
        let server = MySql { port, certificates, options, process: Process::new(folder.path()), folder };
        output(&mut match mysqld() {
            Some(mysqld) => server.command(mysqld, &["--initialize-insecure"]),
            None => server.command(
                program("mariadb-install-db"),
                &["--skip-test-db", "--auth-root-authentication-method=normal"],
            ),
        });
        let setup = format!(
            "CREATE DATABASE IF NOT EXISTS gate;
             CREATE USER IF NOT EXISTS {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
             GRANT ALL ON gate.* TO {USER}@'127.0.0.1';\n"
        );
        fs::write(server.folder.path().join("setup.sql"), setup).unwrap();
        server.restart();
        server
    }

    pub fn is_mariadb(&self) -> bool {
        mysqld().is_none()
    }

    pub fn url(&self) -> String {
        let query = if self.certificates.is_some() { "?ssl-mode=VERIFY_IDENTITY" } else { "" };
        format!("mysql://{USER}:{PASSWORD}@127.0.0.1:{}/gate{query}", self.port)
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.certificates.as_ref().map(|certificates| &*certificates.ca_file)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Runs statements that must succeed, as root. Rows come one to a line, with `|` between values.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        output(self.client().args(["-e", statements])).replace('\t', "|")
    }

    /// A session that runs the statements, and keeps the locks that they take until it is dropped.
    pub fn hold(&self, statements: &str) -> HeldSession {
        let mut child = self.client().arg("--unbuffered").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "{statements}; SELECT 'held';").unwrap();
        assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "held"));
        HeldSession(child)
    }

    /// Ends it as a crash would, so that the next start recovers from the log.
    pub fn stop(&self) {
        self.process.end("KILL");
    }

    /// On the same port and with the same data. It is stopped first if it still runs.
    pub fn restart(&self) {
        self.stop();
        let own = [
            format!("--port={}", self.port),
            format!("--socket={}", self.socket().display()),
            format!("--init-file={}/setup.sql", self.folder.path().display()),
        ];
        let common = ["--bind-address=127.0.0.1", "--skip-name-resolve", "--loose-mysqlx=OFF"];
        let mut server = self.command(mysqld().unwrap_or_else(|| program("mariadbd")), &common);
        let is_ready = || self.client().args(["-e", "SELECT 1"]).output().unwrap().status.success();
        self.process.start(server.args(own).args(&self.options), is_ready);
    }

    fn client(&self) -> Command {
        let mut client = Command::new(program("mariadb"));
        client.args(["--no-defaults", "-NB", "-uroot", "-Dgate", "--socket"]).arg(self.socket());
        client
    }

    /// With its own `tmpdir`, since a server that starts deletes the temporary tables that it finds there.
    fn command(&self, program: PathBuf, options: &[&str]) -> Command {
        let (mut command, folder) = (Command::new(program), self.folder.path().display());
        command.args(["--no-defaults", &format!("--datadir={folder}/data"), &format!("--tmpdir={folder}")]);
        command.args((self.folder.path().metadata().unwrap().uid() == 0).then_some("--user=root"));
        command.args(["--loose-innodb-log-file-size=32M", "--performance-schema=OFF"]).args(options);
        command
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.stop();
    }
}

pub struct HeldSession(Child);

impl HeldSession {
    /// Runs these as its last statements, and tells whether they succeeded.
    pub fn finish(mut self, statements: &str) -> bool {
        writeln!(self.0.stdin.as_ref().unwrap(), "{statements};").unwrap();
        self.0.wait().unwrap().success()
    }
}

impl Drop for HeldSession {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn mysqld() -> Option<PathBuf> {
    std::env::var_os("ONCEGATE_TEST_MYSQLD").map(PathBuf::from)
}
