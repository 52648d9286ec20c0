//! One Redis or Valkey process.

use std::{path::Path, process::Command, sync::Arc};

use tempfile::TempDir;

use super::{Certificates, PASSWORD, USER, free_port, process::Process, program};

/// All that a gateway's user needs, as `docs/stores.md` gives it.
pub const PERMISSIONS: &str = "~idempotency:* +eval +evalsha +time +get +getrange +set +exists +pexpiretime +pexpireat \
     +zadd +zrem +zcard +zcount +zrangebyscore +wait +info +ping +select +role +asking +cluster|slots";
/// For `redis-cli`, and for the servers among themselves.
pub(super) const ADMIN_PASSWORD: &str = "admin-pass";

pub struct Redis {
    pub port: u16,
    flavor: Flavor,
    is_sentinel: bool,
    process: Process,
    folder: TempDir,
}

/// What the nodes of a group have in common.
#[derive(Clone)]
pub(super) struct Flavor {
    family: &'static str,
    /// With these a node speaks only TLS, and wants a login.
    pub certificates: Option<Arc<Certificates>>,
}

impl Flavor {
    pub const PLAIN: Flavor = Flavor { family: "redis", certificates: None };

    pub fn secured() -> Flavor {
        Flavor::with_tls(Certificates::create())
    }

    pub fn with_tls(certificates: Certificates) -> Flavor {
        Flavor { family: "redis", certificates: Some(certificates.into()) }
    }
}

impl Redis {
    pub fn start() -> Redis {
        Redis::with(&[])
    }

    /// With more lines for its configuration file.
    pub fn with(lines: &[&str]) -> Redis {
        Redis::node(&Flavor::PLAIN, lines)
    }

    pub fn valkey() -> Redis {
        Redis::node(&Flavor { family: "valkey", certificates: None }, &[])
    }

    /// With TLS, and a user that may do no more than a gateway needs.
    pub fn secured() -> Redis {
        Redis::node(&Flavor::secured(), &[])
    }

    pub fn self_signed() -> Redis {
        Redis::node(&Flavor::with_tls(Certificates::self_signed()), &[])
    }

    pub(super) fn node(flavor: &Flavor, lines: &[&str]) -> Redis {
        let mut own = String::from("save \"\"\nrepl-diskless-sync-delay 0\n");
        if flavor.certificates.is_some() {
            own += &format!("masterauth {ADMIN_PASSWORD}\nuser {USER} on >{PASSWORD} {PERMISSIONS}\n");
        }
        Redis::create(flavor, false, &(own + &lines.join("\n")))
    }

    pub(super) fn create(flavor: &Flavor, is_sentinel: bool, lines: &str) -> Redis {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let access = match flavor.certificates.as_deref() {
            None => format!("port {port}"),
            Some(Certificates { ca_file, cert, key, .. }) => format!(
                "port 0\ntls-port {port}\ntls-ca-cert-file {ca_file:?}\ntls-cert-file {cert:?}\ntls-key-file {key:?}
                 tls-auth-clients no\ntls-replication yes\ntls-cluster yes\nrequirepass {ADMIN_PASSWORD}"
            ),
        };
        std::fs::write(folder.path().join("redis.conf"), format!("bind 127.0.0.1\n{access}\n{lines}\n")).unwrap();
        let redis = Redis { port, flavor: flavor.clone(), is_sentinel, process: Process::new(folder.path()), folder };
        redis.restart();
        redis
    }

    pub fn url(&self) -> String {
        self.group_url("", std::slice::from_ref(self))
    }

    pub(super) fn group_url(&self, topology: &str, nodes: &[Redis]) -> String {
        let nodes = nodes.iter().map(Redis::address).collect::<Vec<_>>().join(",");
        match self.flavor.certificates {
            Some(_) => format!("rediss{topology}://{USER}:{PASSWORD}@{nodes}"),
            None => format!("redis{topology}://{nodes}"),
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.flavor.certificates.as_ref().map(|certificates| &*certificates.ca_file)
    }

    /// What `redis-cli` prints, which for an error is its text.
    pub fn cli(&self, words: &[&str]) -> String {
        let mut cli = Command::new(program(&format!("{}-cli", self.flavor.family)));
        cli.args(["-h", "127.0.0.1", "-p", &self.port.to_string()]);
        if let Some(ca_file) = self.ca_file() {
            cli.env("REDISCLI_AUTH", ADMIN_PASSWORD).args(["--tls", "--cacert"]).arg(ca_file);
        }
        String::from_utf8_lossy(&cli.args(words).output().unwrap().stdout).trim().into()
    }

    /// One field of `INFO`, or nothing.
    pub fn info(&self, field: &str) -> String {
        let info = self.cli(&["info", "everything"]);
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().into()
    }

    pub fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    /// Kills it.
    pub fn stop(&self) {
        self.process.end("KILL");
    }

    /// On the same port and with the same files. It is killed first if it still runs.
    pub fn restart(&self) {
        self.stop();
        let mut server = Command::new(program(&format!("{}-server", self.flavor.family)));
        server.arg("./redis.conf").args(self.is_sentinel.then_some("--sentinel")).current_dir(&self.folder);
        self.process.start(&mut server, || ["PONG", "NOAUTH"].iter().any(|word| self.cli(&["ping"]).starts_with(word)));
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}
