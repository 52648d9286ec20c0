//! A private authority, and a certificate from it for `localhost` and `127.0.0.1`.

use std::{path::PathBuf, process::Command};

use tempfile::TempDir;

use super::{output, program};

const SERVER: &str =
    "-subj /CN=localhost -keyout key.pem -out cert.pem -addext subjectAltName=DNS:localhost,IP:127.0.0.1";

pub struct Certificates {
    pub ca_file: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificates {
    pub fn create() -> Certificates {
        Certificates::from_requests(
            "ca.pem",
            &[
                "-subj /CN=authority -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE",
                &format!("{SERVER} -CA ca.pem -CAkey ca.key"),
            ],
        )
    }

    /// One that is its own authority, and is marked as one, as `openssl req -x509` usually makes it.
    pub fn self_signed() -> Certificates {
        Certificates::from_requests("cert.pem", &[&format!("{SERVER} -addext basicConstraints=critical,CA:TRUE")])
    }

    /// One that is its own authority, and is not marked as one.
    pub fn self_signed_leaf() -> Certificates {
        Certificates::from_requests("cert.pem", &[&format!("{SERVER} -addext basicConstraints=critical,CA:FALSE")])
    }

    fn from_requests(ca_file: &str, requests: &[&str]) -> Certificates {
        let folder = TempDir::new().unwrap();
        // A configuration of our own, since the system's would mark every certificate as an authority.
        std::fs::write(folder.path().join("empty.cnf"), "[req]\ndistinguished_name = name\n[name]\n").unwrap();
        for arguments in requests {
            let mut openssl = Command::new(program("openssl"));
            openssl.args("req -config empty.cnf -x509 -days 2 -nodes -newkey ec".split(' '));
            openssl.args(["-pkeyopt", "ec_paramgen_curve:P-256"]).args(arguments.split_whitespace());
            output(openssl.current_dir(&folder));
        }
        let [ca_file, cert, key] = [ca_file, "cert.pem", "key.pem"].map(|name| folder.path().join(name));
        Certificates { ca_file, cert, key, _folder: folder }
    }
}
