//! One HTTP/1.1 connection to a backend.

use std::{io, time::Duration};

use futures_util::FutureExt;
use http::HeaderMap;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio_util::task::AbortOnDropHandle;

use super::stream::BackendStream;
use crate::transport::{Body, KEEP_ALIVE, Stream, tokens};

/// Generous, and the parser lenient, since an answer that is refused leaves its operation unknown.
const MAX_HEAD: usize = 128 << 10;
const MAX_HEADERS: usize = 1000;

pub struct BackendConnection {
    pub sender: http1::SendRequest<Body>,
    /// Does the I/O, so dropping it closes the connection. `None` after an upgrade.
    task: Option<AbortOnDropHandle<()>>,
    /// How long the backend said that it keeps an idle connection.
    pub keep_alive: Option<Duration>,
}

impl BackendConnection {
    pub async fn handshake(stream: Box<dyn Stream>) -> io::Result<BackendConnection> {
        let (sender, connection) = http1::Builder::new()
            .max_headers(MAX_HEADERS)
            .preserve_header_case(true)
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_buf_size(MAX_HEAD)
            .handshake(TokioIo::new(BackendStream::new(stream)))
            .await
            .map_err(io::Error::other)?;
        let task = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades().map(drop)));
        Ok(BackendConnection { sender, task: Some(task), keep_alive: None })
    }

    /// After a 101, lets the connection hand its socket over as it ends.
    pub fn finish_upgrade(&mut self) {
        _ = self.task.take().map(AbortOnDropHandle::detach);
    }

    /// Whether it is between requests and, as far as has been heard, still open.
    pub fn is_idle(&self) -> bool {
        self.sender.is_ready() && !self.sender.is_closed()
    }

    pub fn note_keep_alive(&mut self, headers: &HeaderMap) {
        let seconds = |parameter: &str| {
            let (name, value) = parameter.split_once('=')?;
            name.trim().eq_ignore_ascii_case("timeout").then(|| value.trim().parse::<u32>().ok())?
        };
        if let Some(seconds) = tokens(headers, &KEEP_ALIVE).find_map(seconds) {
            self.keep_alive = Some(Duration::from_secs(seconds.into()));
        }
    }
}
