//! What connections and writes ask of the sentinels as a whole.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{view::GroupView, watcher::SentinelWatcher};
use crate::{
    store::{
        StoreError,
        redis::options::{ConnectOptions, NodeAddress},
    },
    telemetry::or_exit,
};

/// An answer is renewed this long before it runs out, so that steady writes never wait for one.
const ASK_AHEAD: Duration = Duration::from_millis(25);

pub struct SentinelGroup {
    view: watch::Sender<GroupView>,
    demand: watch::Sender<Instant>,
    _watchers: JoinSet<()>,
}

impl SentinelGroup {
    pub fn follow(options: &Arc<ConnectOptions>, master: &str) -> SentinelGroup {
        let count = options.url.nodes.len();
        let (view, demand) = (watch::Sender::new(GroupView::new(count)), watch::Sender::new(Instant::now()));
        let watcher = |position| SentinelWatcher {
            options: options.clone(),
            master: master.into(),
            position,
            view: view.clone(),
            demand: demand.clone(),
        };
        let watchers = (0..count).map(|position| or_exit("sentinels", watcher(position).run())).collect();
        SentinelGroup { view, demand, _watchers: watchers }
    }

    /// It changes whenever the primary does.
    pub fn term(&self) -> u64 {
        self.view.borrow().term
    }

    /// Whether most sentinels answer, and name the primary that is in use.
    pub fn mostly_agree(&self) -> bool {
        self.view.borrow().mostly_agree()
    }

    /// With its term. This waits only until the sentinels have first been asked.
    pub async fn primary(&self) -> Result<(NodeAddress, u64), StoreError> {
        self.when(|view| match &view.primary {
            Some((_, address)) => Some(Ok((address.clone(), view.term))),
            None if view.has_heard_all() => {
                let cause = view.sentinels.iter().find_map(|sentinel| sentinel.failure.as_ref())?;
                Some(Err(StoreError::not_written(format!("no sentinel names a primary: {cause}"))))
            }
            None => None,
        })
        .await
    }

    /// Holds a write while a failover is under way, and gives the term in which it may be sent.
    pub async fn admit(&self, deadline: Instant) -> Result<u64, StoreError> {
        if self.term() == 0 {
            self.primary().await?;
        }
        let term = timeout_at(deadline, self.when(|view| (!view.is_failing_over()).then_some(view.term))).await;
        term.map_err(|_| StoreError::not_written("writes are held during Sentinel's failover"))
    }

    /// Whether a write that was admitted in `term`, and has just been acknowledged, is on the lasting primary.
    pub async fn confirm(&self, term: u64, deadline: Instant) -> Result<bool, StoreError> {
        let acknowledged = Instant::now();
        let wanted = acknowledged + ASK_AHEAD;
        if !self.view.borrow().covers(wanted) {
            self.demand.send_modify(|demand| *demand = wanted.max(*demand));
        }
        let verdict = self.when(|view| match view.term == term {
            true => (view.covers(acknowledged) && !view.is_failing_over()).then_some(true),
            false => Some(false),
        });
        timeout_at(deadline, verdict).await.map_err(|_| StoreError::in_doubt("a failover may have lost the write"))
    }

    /// Waits until `read` finds something in the view.
    async fn when<T>(&self, read: impl Fn(&GroupView) -> Option<T>) -> T {
        let mut view = self.view.subscribe();
        loop {
            if let Some(found) = read(&view.borrow_and_update()) {
                return found;
            }
            // It cannot fail, since `self` is a sender.
            _ = view.changed().await;
        }
    }
}
