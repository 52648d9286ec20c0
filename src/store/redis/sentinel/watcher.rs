//! The task that keeps one sentinel's part of the view up to date.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use redis::RedisResult;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    link::SentinelLink,
    view::{GroupView, SentinelReport, SentinelState},
};
use crate::store::redis::{
    errors::{explain, is_closed},
    node::timed_out,
    options::ConnectOptions,
};

const ASK_WHILE_IDLE: Duration = Duration::from_secs(1);
const ASK_DURING_FAILOVER: Duration = Duration::from_millis(50);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// The longest that writes wait for a sentinel that hangs.
const MAX_PATIENCE: Duration = Duration::from_millis(250);
/// A sentinel may vanish in the middle of a failover. By this time the others know of any promotion that it saw.
const KEEP_LAST_ANSWER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct SentinelWatcher {
    pub options: Arc<ConnectOptions>,
    pub master: String,
    /// Among the URL's sentinels.
    pub position: usize,
    pub view: watch::Sender<GroupView>,
    /// The moment that writes need the view to cover.
    pub demand: watch::Sender<Instant>,
}

impl SentinelWatcher {
    pub async fn run(self) {
        let (mut link, mut demand) = (None, self.demand.subscribe());
        loop {
            let was_open = link.is_some();
            match self.patiently(self.ask(&mut link)).await {
                Ok(report) => {
                    let pause = if report.is_failing_over { ASK_DURING_FAILOVER } else { ASK_WHILE_IDLE };
                    self.heard(report);
                    let is_outdated = |at: &Instant| !self.view.borrow().sentinels[self.position].covers(*at);
                    _ = timeout(pause, demand.wait_for(is_outdated)).await;
                }
                Err(error) if was_open && is_closed(&error) => {}
                Err(error) => {
                    self.failed(explain(&error));
                    sleep(RECONNECT_PAUSE).await;
                }
            }
        }
    }

    /// The link is put back only if it has answered.
    async fn ask(&self, kept: &mut Option<SentinelLink>) -> RedisResult<SentinelReport> {
        let (is_new, mut link) = match kept.take() {
            Some(link) => (false, link),
            None => (true, self.open().await?),
        };
        let report = link.ask(&self.master).await?;
        if is_new && !link.has_events {
            tracing::warn!(
                sentinel = self.name(),
                "a sentinel refuses SUBSCRIBE, so a failover is noticed up to 50 ms later; allow +subscribe and \
                 allchannels in its ACL"
            );
        }
        *kept = Some(link);
        Ok(report)
    }

    async fn open(&self) -> RedisResult<SentinelLink> {
        let watcher = self.clone();
        let on_event = move |_| {
            watcher.update(|sentinel| sentinel.alerted_at = Some(Instant::now()));
            watcher.demand.send_modify(|_| {});
            Ok::<_, Infallible>(())
        };
        SentinelLink::open(&self.options, &self.options.url.nodes[self.position], on_event).await
    }

    /// Writes stop waiting for a slow answer, but the answer still counts when it comes.
    async fn patiently<T>(&self, question: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
        let limit = self.options.timeout;
        let mut question = pin!(async { timeout(limit, question).await.unwrap_or_else(|_| Err(timed_out())) });
        // In two halves, so that a pause of the gateway itself does not pass for the sentinel's silence.
        for _ in 0..2 {
            if let Ok(answer) = timeout(MAX_PATIENCE.min(limit / 4) / 2, &mut question).await {
                return answer;
            }
        }
        self.update(|sentinel| sentinel.is_silent = true);
        question.await
    }

    fn heard(&self, report: SentinelReport) {
        self.update(|sentinel| (sentinel.report, sentinel.is_silent, sentinel.failure) = (Some(report), false, None));
    }

    fn failed(&self, cause: String) {
        if self.view.borrow().sentinels[self.position].failure.is_none() {
            tracing::warn!(
                sentinel = self.name(),
                cause,
                "a sentinel cannot be asked, so a SENTINEL FAILOVER that is sent to it could run operations twice"
            );
        }
        self.update(|sentinel| {
            sentinel.report.take_if(|report| report.asked_at.elapsed() > KEEP_LAST_ANSWER);
            (sentinel.is_silent, sentinel.failure) = (true, Some(cause));
        });
    }

    fn update(&self, change: impl FnOnce(&mut SentinelState)) {
        let mut was_and_is_held = (false, false);
        self.view.send_modify(|view| {
            let was_held = view.is_failing_over();
            view.update(self.position, change);
            was_and_is_held = (was_held, view.is_failing_over());
        });
        match was_and_is_held {
            (false, true) => tracing::warn!(sentinel = self.name(), "a failover has begun, so writes are held"),
            (true, false) => tracing::warn!(sentinel = self.name(), "writes are no longer held for a failover"),
            _ => {}
        }
    }

    fn name(&self) -> String {
        let (host, port) = &self.options.url.nodes[self.position];
        format!("{host}:{port}")
    }
}
