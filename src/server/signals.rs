//! Serving until a signal says to reload or to stop.

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::{Server, traces::Traces};
use crate::config::{Config, Source};

/// Runs until a signal has drained it.
pub async fn serve(source: Source, config: Config) -> Result<(), String> {
    // Before any client can connect, so that no signal meets its default action.
    let listen_for = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let mut hangup = listen_for(SignalKind::hangup())?;
    // Handled, it no longer kills the process: the write that passed the file size limit just fails.
    let _file_too_large = listen_for(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let server = Server::start(config)?;
    let traces = Traces::start(&server.gateway);
    server.announce();
    let reloading = async {
        while hangup.recv().await.is_some() {
            server.reload(&source).await;
        }
    };
    tokio::select! {
        () = told_to_stop() => {}
        () = reloading => {}
    }
    let stopped = tokio::select! {
        drained = server.drain() => drained,
        () = told_to_stop() => server.stop_now().await,
    };
    traces.flush().await;
    stopped
}
